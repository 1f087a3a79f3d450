package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"geminga/cmd/geminga/text"
)

func schemaVerbs() []verb {
	file := []option{flag("--filename -f", aText, `a file of {"type", "schema", "properties"}, or - for standard input`).named("file").must()}
	return about(aSchemaTopic, []verb{
		{name: "get", purpose: "Show a topic's latest schema, or others", route: "GET schemas/{}/schema/{version}", adjust: chooseVersions, run: showSchemas, options: []option{
			flag("--version -v", aCount, "this version").named("version"), flag("--all-version -a", aSwitch, "every version").named("all"),
		}},
		{name: "upload", purpose: "Register a schema", route: "POST schemas/{}/schema", options: file, run: uploadSchema},
		{name: "compatibility", purpose: "Check that a schema could be registered, and fail if not", route: "POST schemas/{}/compatibility", options: file, run: trySchema},
		{name: "delete", purpose: "Delete every version of a topic's schema", route: "DELETE schemas/{}/schema", options: []option{force("has no effect here: they always go for good")}},
	})
}

func chooseVersions(call *invocation) error {
	if call.on("all") && call.values["version"] != nil {
		return errors.New("give only one of --version and --all-version")
	}
	return nil
}

func showSchemas(call *invocation) error {
	if !call.on("all") {
		return call.sendAndPrint()
	}
	all, err := get[struct{ GetSchemaResponses json.RawMessage }](call.ctx, call.client, "schemas/"+call.subject+"/schemas")
	if err != nil {
		return err
	}
	return printValue(call, all.GetSchemaResponses)
}

func readSchemaFile(call *invocation) (err error) {
	name, body := textOf(call.values["file"]), &call.request.body
	if name == "-" {
		*body, err = io.ReadAll(call.command.InOrStdin())
	} else {
		*body, err = os.ReadFile(name)
	}
	if err != nil {
		return err
	}
	*body = text.Decode(*body)
	var posted struct{ Type, Schema string }
	if json.Unmarshal(*body, &posted) != nil || posted.Type == "" || posted.Type == "record" {
		return fmt.Errorf(`%s is not of the form {"type": "AVRO", "schema": "THE DEFINITION, AS A STRING"}`, name)
	}
	return nil
}

func uploadSchema(call *invocation) error {
	if err := readSchemaFile(call); err != nil {
		return err
	}
	return call.sendAndPrint()
}

func trySchema(call *invocation) error {
	if err := readSchemaFile(call); err != nil {
		return err
	}
	verdict, err := ask[map[string]json.RawMessage](call.ctx, call.client, call.request)
	if err != nil {
		return err
	}
	if err := printValue(call, verdict); err != nil || string(verdict["compatibility"]) == "true" {
		return err
	}
	return errors.New("the schema is not compatible")
}
