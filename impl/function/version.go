package function

import (
	"strconv"

	"geminga/impl/client"
	"geminga/impl/format"
)

// A record of a state topic or a lease topic has version 1, unless this property names another.
const (
	versionProperty = "geminga.version"
	recordVersion   = 1
)

func checkVersion(record client.Message) error {
	for _, property := range record.Properties {
		if version, _ := strconv.ParseInt(property.Value, 10, 64); property.Key == versionProperty && version != recordVersion {
			return hopeless{format.Refuse("a record of "+record.Topic, version, recordVersion)}
		}
	}
	return nil
}
