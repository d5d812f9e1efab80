package admin

type endpoint struct {
	need   need
	handle func(*server, *call) (any, error) // returns the value to send as JSON
}

// methods holds the endpoints of one path.
type methods map[string]endpoint

const sendPath = "/topics/{topic}/messages"

var routes = map[string]methods{
	"/status":   {"GET": {anyNode, (*server).status}},
	"/settings": {"GET": {readable, (*server).listSettings}, "PATCH": {leader, (*server).changeSettings}},
	"/charts":   {"GET": {readable, (*server).charts}},
	"/tier":     {"GET": {readable, (*server).tierStatus}},
	"/topics":   {"GET": {readable, (*server).listTopics}},
	"/topics/{topic}": {
		"GET": {readable, (*server).showTopic}, "PUT": {leader, (*server).createTopic},
		"PATCH": {leader, (*server).updateTopic}, "DELETE": {leader, (*server).deleteTopic},
	},
	sendPath:               {"POST": {leader, (*server).send}},
	"/topics/{topic}/read": {"POST": {readable, (*server).read}},
	"/messages/{id}":       {"GET": {readable, (*server).showMessage}},
	"/groups":              {"GET": {readable, (*server).listGroups}},
	"/groups/{group}": {
		"GET": {readable, (*server).showGroup}, "PUT": {leader, (*server).createGroup},
		"PATCH": {leader, (*server).updateGroup}, "DELETE": {leader, (*server).deleteGroup},
	},
	"/groups/{group}/commit": {"POST": {leader, (*server).commit}},
	"/groups/{group}/reset":  {"POST": {leader, (*server).reset}},

	"/stories":                      {"GET": {readable, (*server).showStories}},
	"/timers":                       {"GET": {readable, (*server).listTimers}},
	"/timers/{id}/recall":           {"POST": {leader, (*server).recall}},
	"/transactions":                 {"GET": {readable, (*server).listTransactions}},
	"/transactions/{id}/commit":     {"POST": {leader, (*server).commitTransaction}},
	"/transactions/{id}/rollback":   {"POST": {leader, (*server).rollBackTransaction}},
	"/transactions/{id}/resume":     {"POST": {leader, (*server).resumeTransaction}},
	"/dead-letters":                 {"GET": {readable, (*server).countDeadLetters}},
	"/groups/{group}/dead-letters":  {"GET": {readable, (*server).listDeadLetters}},
	"/groups/{group}/redrive":       {"POST": {leader, (*server).redrive}},
	"/groups/{group}/modes/{topic}": {"GET": {readable, (*server).showMode}, "PUT": {leader, (*server).setMode}},

	"/archive":            {"GET": {leader, (*server).archiveStatus}},
	"/archive/verify":     {"POST": {leader, (*server).verifyArchive}},
	"/archive/repair":     {"POST": {leader, (*server).repairArchive}},
	"/archive/quarantine": {"POST": {leader, (*server).quarantine}},
	"/archive/accept":     {"POST": {leader, (*server).acceptLosses}},
	"/archive/replay":     {"POST": {leader, (*server).replay}},

	"/cluster":                  {"GET": {anyNode, (*server).cluster}},
	"/cluster/members":          {"POST": {leader, (*server).addMember}},
	"/cluster/members/{member}": {"DELETE": {leader, (*server).removeMember}},
	"/cluster/transfer-leader":  {"POST": {leader, (*server).transferLeader}},
	"/cluster/topics/{topic}":   {"PUT": {leader, (*server).createTopicEverywhere}},
	"/cluster/drain":            {"GET": {leader, (*server).showDrain}, "POST": {leader, (*server).drain}},
	"/cluster/undrain":          {"POST": {leader, (*server).undrain}},
	"/cluster/retire":           {"POST": {leader, (*server).retire}},
	"/cluster/promote":          {"GET": {anyNode, (*server).planTakeover}, "POST": {anyNode, (*server).promote}},

	"/whoami": {"GET": {anyNode, (*server).whoAmI}},
	"/audit":  {"GET": {anyNode, (*server).showAudit}},
	"/users":  {"GET": {readable, (*server).listUsers}},
	"/users/{user}": {
		"GET": {readable, (*server).showUser}, "PUT": {leader, (*server).createUser},
		"PATCH": {leader, (*server).updateUser}, "DELETE": {leader, (*server).deleteUser},
	},
	"/users/{user}/rules": {"POST": {leader, (*server).putRules}, "DELETE": {leader, (*server).deleteRules}},

	"/openapi.json": {"GET": {anyNode, (*server).describeAPI}},
}
