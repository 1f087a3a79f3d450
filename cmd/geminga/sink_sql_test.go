package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDatabaseCommandsRefuseBadUsageAndShowNoPassword(t *testing.T) {
	const database = " --database mysql://u@127.0.0.1:1/d"
	for line, reason := range map[string]string{
		"source cdc t":                                            "either --database or --input",
		"source cdc t --input -" + database:                       "either --database or --input",
		"source cdc t-partition-0 --input -":                      "whole topic",
		"source cdc non-persistent://public/default/t --input -":  "not persistent",
		"source cdc t --database mysql://u@127.0.0.1:1":           "name a database",
		"source cdc t --database mysql://u:hunter2@127.0.0.1:1/d": "must not hold a password",
		"source cdc t --table [" + database:                       "not a pattern",
		"sink sql t --database u:hunter2@tcp(127.0.0.1:1)/d":      "must be mysql://",
		"sink sql t" + database + "?password=hunter2":             "must be mysql://",
		"sink sql t --database-trust-file ca.pem" + database:      "mysql+ssl://",
		"sink sql t --workers 0" + database:                       "--workers",
		"sink sql t --time-zone Mars" + database:                  "--time-zone",
		"source cdc t --input - --database-trust-file ca.pem":     "need --database",
		"sink":      "needs a subcommand",
		"sink sqll": "unknown command",
	} {
		var stdout, stderr strings.Builder
		require.Equal(t, exitUsage, run(strings.Fields(line), strings.NewReader(""), &stdout, &stderr), line)
		require.Contains(t, stderr.String(), reason, line)
		require.NotContains(t, stderr.String(), "hunter2", line)
	}
}
