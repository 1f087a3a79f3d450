package cluster

// StandaloneArgs are those of a standalone that listens at two HOST:PORTs. Each setting is KEY=VALUE.
func StandaloneArgs(dataDir, address, httpAddress string, settings ...string) []string {
	args := []string{"standalone", "--data-dir", dataDir, "--listen", address, "--http-listen", httpAddress}
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	return args
}
