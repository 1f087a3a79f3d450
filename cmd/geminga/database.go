package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"geminga/cmd/geminga/access"
	"geminga/impl/connector/change"
	"geminga/impl/connector/database"
	"geminga/impl/wire"
)

const (
	databasePasswordVariable = "GEMINGA_DATABASE_PASSWORD"
	defaultSinkSubscription  = "sql"
)

// databaseFlags name a database and some of its tables, for a source or a sink.
type databaseFlags struct {
	url, passwordFile, trustFile string
	include, exclude             []string
}

func (f *databaseFlags) register(set *pflag.FlagSet) {
	set.StringVar(&f.url, "database", "", "`URL` of the database: mysql://USER@HOST:PORT/DATABASE, or mysql+ssl://... for TLS")
	set.StringVar(&f.passwordFile, "database-password-file", "", "`FILE` that holds that user's password, in place of $"+databasePasswordVariable)
	set.StringVar(&f.trustFile, "database-trust-file", "", "PEM `FILE` of the authorities to trust for the database, in place of the system's")
	set.StringArrayVar(&f.include, "table", nil, "take only the tables that match `PATTERN`, such as orders or 'shop.*' (repeatable)")
	set.StringArrayVar(&f.exclude, "exclude", nil, "leave out the tables that match `PATTERN` (repeatable)")
}

func (f *databaseFlags) server() (database.Server, error) {
	server, err := database.Parse(f.url)
	switch {
	case err != nil:
		return server, usageErrorf("--database: %w. A password goes in --database-password-file or $%s", err, databasePasswordVariable)
	case f.trustFile != "" && server.TLS == nil:
		return server, usageErrorf("--database-trust-file needs a URL that begins with mysql+ssl://")
	case f.trustFile != "":
		if err := server.Trust(f.trustFile); err != nil {
			return server, fmt.Errorf("--database-trust-file: %w", err)
		}
	}
	password, err := access.ReadPassword("--database-password-file", f.passwordFile, databasePasswordVariable)
	server.SetPassword(password)
	return server, err
}

func (f *databaseFlags) tables(defaultDatabase string) (change.Selection, error) {
	tables, err := change.Select(defaultDatabase, f.include, f.exclude)
	if err != nil {
		return tables, usageError{err}
	}
	return tables, nil
}

func checkChangeTopic(topic string) error {
	name, err := wire.ParseTopic(topic)
	if err != nil {
		return usageError{err}
	} else if !name.Persistent() {
		return usageErrorf("%s is not persistent, so it would lose changes", name)
	}
	return nil
}
