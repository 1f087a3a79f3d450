package main

import (
	"context"
	"os"
	"path/filepath"

	"geminga/cmd/interop/cluster"
)

const loopback = "127.0.0.1"

// fixture is two standalones: an open one, and one that takes only TLS and tokens.
type fixture struct {
	servers     []*cluster.Process
	environment []string
}

func newFixture(binary, dir string, onCrash func(error)) (*fixture, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	ports, err := cluster.FreePorts(4)
	if err != nil {
		return nil, err
	}
	keys, err := newSecrets(dir)
	if err != nil {
		return nil, err
	}
	standalone := func(name string, settings ...string) *cluster.Process {
		// The size is the same for both, because the C++ client keeps one for its whole process.
		args := []string{"standalone", "--data-dir", filepath.Join(dir, name), "--set", "bindAddress=" + loopback, "--set", "maxMessageSize=262144"}
		for _, setting := range settings {
			args = append(args, "--set", setting)
		}
		return &cluster.Process{Name: "the " + name + " server", LogPath: filepath.Join(dir, name+".log"), Program: binary, Args: args, OnCrash: onCrash}
	}
	return &fixture{
		servers: []*cluster.Process{
			standalone("open", "brokerServicePort="+ports[0], "webServicePort="+ports[1]),
			standalone("secure", "brokerServicePortTls="+ports[2], "webServicePortTls="+ports[3], "brokerServicePort=", "webServicePort=",
				"tlsCertificateFilePath="+keys.certificateFile, "tlsKeyFilePath="+keys.keyFile,
				"authenticationEnabled=true", "authenticationProviders=token", "tokenSecretKey=file://"+keys.secretFile,
				"authorizationEnabled=true", "superUserRoles=admin"),
		},
		environment: []string{
			"SERVICE_URL=pulsar://" + loopback + ":" + ports[0], "ADMIN_URL=http://" + loopback + ":" + ports[1],
			"SECURE_SERVICE_URL=pulsar+ssl://" + loopback + ":" + ports[2], "SECURE_ADMIN_URL=https://" + loopback + ":" + ports[3],
			"TRUST_FILE=" + keys.certificateFile,
			"ADMIN_TOKEN=" + keys.token("admin"), "ADA_TOKEN=" + keys.token("ada"), "STRANGER_TOKEN=" + keys.token("stranger"),
		},
	}, nil
}

func (f *fixture) start(ctx context.Context) error { return cluster.StartAll(ctx, f.servers...) }

func (f *fixture) kill() {
	for _, s := range f.servers {
		s.Kill()
	}
}
