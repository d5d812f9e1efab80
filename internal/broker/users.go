package broker

import (
	"slices"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/state"
)

// Gate returns the gate that knows this node's users.
func (b *Broker) Gate() *auth.Gate { return b.gate }

// Users returns every user, by name, without passwords.
func (b *Broker) Users() []auth.User {
	stored := b.state.Users()
	if file := b.config.Auth.File; file != nil {
		stored = file.Users()
	}
	users := make([]auth.User, len(stored))
	for i, u := range stored {
		users[i] = shown(u)
	}
	return users
}

// User returns one user, without its password, or NotFound.
func (b *Broker) User(name string) (auth.User, error) {
	u := b.state.User(name)
	if file := b.config.Auth.File; file != nil {
		u = file.User(name)
	}
	if u == nil {
		return auth.User{}, errNoUser(name)
	}
	return shown(u), nil
}

func shown(u *auth.User) auth.User {
	return auth.User{Name: u.Name, Super: u.Super, Disabled: u.Disabled, Rules: append([]auth.Rule{}, u.Rules...)}
}

func errNoUser(name string) error { return refuse(NotFound, "there is no user %.128q", name) }

// CreateUser refuses a name that is taken.
func (b *Broker) CreateUser(u auth.User) error {
	rules, err := normalRules(nil, u.Rules)
	if u.Rules = rules; err != nil {
		return err
	}
	return b.decideUsers(func(d decision) error {
		if d.users[u.Name] != nil {
			return refuse(Invalid, "user %s exists already", u.Name)
		} else if len(d.users) >= auth.UsersMax {
			return refuse(Invalid, "a broker has at most %d users", auth.UsersMax)
		}
		return d.putUser(u)
	})
}

// UserChange says what to change in a user. What is nil stays as it is.
type UserChange struct {
	Password        *auth.Secret
	Super, Disabled *bool
}

// UpdateUser changes a user. Its open connections obey from their next request.
func (b *Broker) UpdateUser(name string, c UserChange) error {
	return b.changeUser(name, func(u *auth.User) error {
		if c.Password != nil {
			u.Password = *c.Password
		}
		if c.Super != nil {
			u.Super = *c.Super
		}
		if c.Disabled != nil {
			u.Disabled = *c.Disabled
		}
		return nil
	})
}

// DeleteUser deletes a user and its rules.
func (b *Broker) DeleteUser(name string) error {
	return b.decideUsers(func(d decision) error {
		if d.users[name] == nil {
			return errNoUser(name)
		} else if slices.ContainsFunc(b.config.Auth.Seeds(), func(u *auth.User) bool { return u.Name == name }) {
			return refuse(Forbidden, "user %s is named in the broker's settings, which would create it again: "+
				"take it out of them, or disable it", name)
		} else if err := d.keepSuper(name); err != nil {
			return err
		}
		delete(d.users, name)
		d.add(&state.Record{Kind: state.KindDeleteUser, Data: []byte(name)})
		return nil
	})
}

// PutRules adds rules to a user. Each replaces the one with the same Resource and Default, if there is one.
func (b *Broker) PutRules(name string, rules []auth.Rule) error {
	if len(rules) == 0 {
		return refuse(Invalid, "no rule is given")
	}
	return b.changeUser(name, func(u *auth.User) (err error) {
		u.Rules, err = normalRules(u.Rules, rules)
		return err
	})
}

// DeleteRules deletes a user's rule for one resource, or all its rules if resource is empty.
func (b *Broker) DeleteRules(name, resource string, isDefault bool) error {
	return b.changeUser(name, func(u *auth.User) error {
		if resource == "" {
			u.Rules = nil
			return nil
		}
		normal, err := auth.NormalResource(resource)
		if err != nil {
			return refuse(Invalid, "%v", err)
		}
		i := ruleIndex(u.Rules, auth.Rule{Resource: normal, Default: isDefault})
		if i < 0 {
			return refuse(NotFound, "user %s has no such rule for %s", name, normal)
		}
		u.Rules = slices.Concat(u.Rules[:i], u.Rules[i+1:])
		return nil
	})
}

func ruleIndex(rules []auth.Rule, like auth.Rule) int {
	return slices.IndexFunc(rules, func(r auth.Rule) bool { return r.Resource == like.Resource && r.Default == like.Default })
}

// normalRules returns the old rules with the added ones merged in.
func normalRules(old, added []auth.Rule) ([]auth.Rule, error) {
	if len(added) > auth.RulesMax {
		return nil, refuse(Invalid, "a user has at most %d rules, not %d", auth.RulesMax, len(added))
	}
	var fresh []auth.Rule
	for _, rule := range added {
		rule, err := rule.Normal()
		if err != nil {
			return nil, refuse(Invalid, "%v", err)
		} else if ruleIndex(fresh, rule) >= 0 { // to keep either one could drop a Deny
			return nil, refuse(Invalid, "two rules are given for %s, and a user has one for each resource", rule.Resource)
		}
		fresh = append(fresh, rule)
	}
	kept := slices.DeleteFunc(slices.Clone(old), func(r auth.Rule) bool { return ruleIndex(fresh, r) >= 0 })
	return append(kept, fresh...), nil
}

func (b *Broker) decideUsers(decide func(decision) error) error {
	if b.config.Auth.ACL {
		return refuse(Forbidden, "with aclEnable, users and their rights come from aclConfigFile: edit that file")
	}
	return b.seq.decide(decide)
}

func (b *Broker) changeUser(name string, change func(*auth.User) error) error {
	return b.decideUsers(func(d decision) error {
		if d.users[name] == nil {
			return errNoUser(name)
		}
		u := *d.users[name]
		if err := change(&u); err != nil {
			return err
		}
		if !u.Super || u.Disabled {
			if err := d.keepSuper(name); err != nil {
				return err
			}
		}
		return d.putUser(u)
	})
}

// keepSuper refuses to take its powers from the last super user.
func (d decision) keepSuper(name string) error {
	if u := d.users[name]; !u.Super || u.Disabled {
		return nil
	}
	for _, other := range d.users {
		if other.Super && !other.Disabled && other.Name != name {
			return nil
		}
	}
	return refuse(Forbidden, "%s is the last super user: create another first", name)
}

func (d decision) putUser(u auth.User) error {
	compiled, err := u.Compiled()
	if err != nil {
		return refuse(Invalid, "%v", err)
	}
	d.users[u.Name] = compiled
	d.add(state.UserRecord(compiled))
	return nil
}

// seedUsers begins a term with the users of the last, and creates those that the settings name.
func (b *Broker) seedUsers(d decision) {
	d.users = map[string]*auth.User{}
	for _, u := range b.state.Users() {
		d.users[u.Name] = u
	}
	for _, u := range b.config.Auth.Seeds() {
		if d.users[u.Name] == nil {
			_ = d.putUser(*u) // the settings are checked
		}
	}
}
