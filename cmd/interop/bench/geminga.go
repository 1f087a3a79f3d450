package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"geminga/cmd/interop/cluster"
)

func obtainGeminga(ctx context.Context, b *bench) (program, error) {
	version, err := exec.CommandContext(ctx, b.server, "version").Output()
	if err != nil {
		return program{}, fmt.Errorf("run make build: %w", err)
	}
	return program{path: b.server, version: strings.TrimSpace(strings.TrimPrefix(string(version), "geminga "))}, nil
}

func obtainGemingaAndEtcd(ctx context.Context, b *bench) (program, error) {
	p, err := obtainGeminga(ctx, b)
	if err != nil {
		return p, err
	}
	p.etcd = filepath.Join(b.dir, "etcd")
	return p, cluster.BuildEtcd("../..", p.etcd)
}

func (s *server) gemingaArgs() (args []string) {
	settings := s.bench.Settings
	if s.row.name == backlog {
		size := s.bench.CacheMiB
		settings = slices.Concat(settings, []string{fmt.Sprint("managedLedgerCacheSizeMB=", size), fmt.Sprint("dbStorage_readAheadCacheMaxSizeMb=", size)})
	}
	if s.row.name == scale {
		settings = slices.Concat(settings, []string{"maxUnackedMessagesPerConsumer=0", "maxUnackedMessagesPerSubscription=0"})
	}
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	if s.bench.serverProfile != "" {
		args = append(args, "--pprof")
	}
	return args
}

func startGeminga(ctx context.Context, s *server) error {
	ports, err := s.servicePorts(2)
	if err != nil {
		return err
	}
	args := cluster.StandaloneArgs(s.dir, address(ports[0]), address(ports[1]))
	p, err := s.launch(geminga, ports[0], s.path, append(args, s.gemingaArgs()...)...)
	if err != nil {
		return err
	}
	p.HTTPURL = "http://" + address(ports[1])
	s.driver, s.settings = &ownClient{p.Address, p.HTTPURL}, append([]string{"standalone"}, s.bench.Settings...)
	if s.row.timesStart {
		return s.awaitPorts(ctx)
	}
	return p.WaitReady(ctx)
}

func startGemingaCluster(ctx context.Context, s *server) error {
	c, err := cluster.Start(ctx, cluster.Options{
		Binaries: cluster.Binaries{Geminga: s.path, Etcd: s.etcd}, Dir: s.dir,
		EtcdMembers: 1, Bookies: s.copies, Brokers: 1, BookieArgs: s.gemingaArgs(), BrokerArgs: s.gemingaArgs(),
	})
	if err != nil {
		return err
	}
	s.processes, s.driver = c.Processes(), &ownClient{c.Brokers[0].Address, c.Brokers[0].HTTPURL}
	s.settings = append([]string{"1 broker, 3 bookies, 1 etcd", "confirms at 2 copies"}, s.bench.Settings...)
	for _, p := range s.processes { // The logs outlive the data.
		kept := filepath.Join(s.bench.logs, filepath.Base(p.LogPath))
		if err := os.Rename(p.LogPath, kept); err != nil {
			return err
		}
		p.LogPath = kept
	}
	return nil
}
