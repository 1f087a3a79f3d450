package admin

import (
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"
)

// place is where in a request an option's value goes.
type place int

const (
	toPath place = iota // Or nowhere, if only the verb's own code reads it.
	toQuery
	toField // Of the body, which is then an object.
	toBody
)

// option is a flag, and what becomes of it.
type option struct {
	spellings string // With spaces between. The first is the main one.
	kind      kind
	help      string
	to        place
	key       string
	required  bool
	fallback  string // As it would be typed.
}

func flag(spellings string, k kind, help string) option {
	return option{spellings: spellings, kind: k, help: help}
}

func (o option) at(to place, key string) option {
	o.to, o.key = to, key
	return o
}

func (o option) named(key string) option { return o.at(toPath, key) }
func (o option) query(key string) option { return o.at(toQuery, key) }
func (o option) field(key string) option { return o.at(toField, key) }

// body makes the value the whole body.
func (o option) body() option { return o.at(toBody, "") }

func (o option) must() option {
	o.required = true
	return o
}

func (o option) or(fallback string) option {
	o.fallback = fallback
	return o
}

// setting is an option with its value, which is nil until it has one.
type setting struct {
	option
	typed string
	value json.RawMessage
}

func (s *setting) String() string { return s.typed }
func (s *setting) Type() string   { return s.kind.placeholder }

// Set adds to a list or a map, and replaces anything else.
func (s *setting) Set(text string) (err error) {
	if s.kind.adds && s.typed != "" {
		if _, err := s.kind.parse(text); err != nil { // Joined, a key without a value would pass for part of the last value.
			return err
		}
		text = s.typed + "," + text
	}
	s.typed = text
	s.value, err = s.kind.parse(text)
	return err
}

func (o option) register(command *cobra.Command) *setting {
	spellings := strings.Fields(o.spellings)
	name, short, help := strings.TrimPrefix(spellings[0], "--"), "", o.help
	for _, other := range spellings[1:] {
		if len(other) == 2 {
			short = other[1:]
		} else {
			command.Annotations[other] = spellings[0]
			help += "; also " + other
		}
	}
	if o.required {
		help += " (required)"
	}
	s := &setting{option: o}
	if o.fallback != "" {
		mustSucceed(s.Set(o.fallback))
	}
	added := command.Flags().VarPF(s, name, short, help)
	if o.kind.placeholder == switchType {
		added.NoOptDefVal = "true"
	}
	if o.required {
		mustSucceed(command.MarkFlagRequired(name))
	}
	if len(o.kind.choices) > 0 {
		mustSucceed(command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(o.kind.choices, cobra.ShellCompDirectiveNoFileComp)))
	}
	return s
}

// mustSucceed is for what only a mistake in the tables can fail.
func mustSucceed(err error) {
	if err != nil {
		panic(err)
	}
}
