package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varvemq/varve/internal/config"
)

// configured makes cmd a command that takes -c and a flag for any key of broker.conf. Its help
// lists the keys that begin with shownPrefix. There are hundreds of keys, each with several
// spellings, so they are taken out before pflag sees the rest and are judged by config.Load.
func (a *app) configured(cmd *cobra.Command, shownPrefix string, run func(cmd *cobra.Command, sources config.Sources, args []string) error) *cobra.Command {
	flags := cmd.Flags()
	flags.SortFlags = false
	file := flags.StringP("config", "c", "", "read settings from this broker.conf `file`")
	for _, key := range config.Keys() {
		switch {
		case !strings.HasPrefix(key.Name, shownPrefix):
		case key.IsBool:
			flags.Bool(key.Name, key.Default == "true", key.Help)
		default:
			flags.Var(shownDefault(key.Default), key.Name, key.Help)
		}
	}
	cmd.DisableFlagParsing = true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		flags.AddFlagSet(cmd.InheritedFlags())
		settings, rest, err := splitSettings(args, flags)
		if err == nil {
			err = flags.Parse(rest)
		}
		if err != nil {
			return usageError(cmd, err)
		}
		if help, _ := flags.GetBool("help"); help {
			return cmd.Help()
		}
		if flags.Changed("config") && *file == "" {
			return usageError(cmd, errors.New("-c needs the path of a file"))
		}
		if err := checkArgs(cmd, flags.Args()); err != nil {
			return err
		}
		return run(cmd, config.Sources{File: *file, Environ: a.environ, Flags: settings}, flags.Args())
	}
	return cmd
}

// shownDefault puts a key in the help. It is never set, since splitSettings comes first.
type shownDefault string

func (d shownDefault) String() string { return string(d) }
func (shownDefault) Set(string) error { return nil }
func (shownDefault) Type() string     { return "value" }

// splitSettings separates --key=value and --key value from a command's own flags and arguments.
// An unknown flag counts as a setting, so that config.Load can suggest the nearest key.
func splitSettings(args []string, own *pflag.FlagSet) (settings map[string]string, rest []string, err error) {
	settings = map[string]string{}
	for i := 0; i < len(args); i++ {
		if args[i] == "--" {
			return settings, append(rest, args[i:]...), nil
		}
		flag, long := strings.CutPrefix(args[i], "--")
		name, value, hasValue := strings.Cut(flag, "=")
		if !long || (own.Lookup(name) != nil && !config.Known(name)) {
			rest = append(rest, args[i])
			continue
		}
		switch {
		case hasValue:
		case i+1 < len(args) && !looksLikeFlag(args[i+1]):
			i++
			value = args[i]
		case needsValue(name):
			return nil, nil, fmt.Errorf("--%s needs a value", name)
		default:
			value = "true"
		}
		maps.DeleteFunc(settings, func(earlier, _ string) bool { return sameKey(earlier, name) })
		settings[name] = value
	}
	return settings, rest, nil
}

func looksLikeFlag(arg string) bool {
	return len(arg) > 1 && arg[0] == '-' && (arg[1] < '0' || arg[1] > '9')
}

func needsValue(name string) bool {
	return slices.ContainsFunc(config.Keys(), func(key config.KeyInfo) bool { return !key.IsBool && sameKey(key.Name, name) })
}

var punctuation = strings.NewReplacer("-", "", "_", "", ".", "")

func sameKey(a, b string) bool {
	return strings.EqualFold(punctuation.Replace(a), punctuation.Replace(b))
}

func (a *app) loadSettings(sources config.Sources) (config.Config, error) {
	cfg, notices, err := config.Load(sources)
	for _, notice := range notices {
		if notice.Level >= slog.LevelWarn && !a.json {
			a.note("varve: %s", notice.Text)
		}
	}
	return cfg, err
}
