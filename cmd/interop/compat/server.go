package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"geminga/cmd/interop/cluster"
)

const serverPatience = 30 * time.Second

// startServer returns once a fresh standalone is ready. Its data and its log go into dir.
func startServer(ctx context.Context, binary, dir string, settings []string, onCrash func(error)) (*cluster.Process, error) {
	s := &cluster.Process{Name: "the server", DataDir: filepath.Join(dir, "data"), LogPath: filepath.Join(dir, "server.log"), Program: binary, OnCrash: onCrash}
	s.Args = cluster.StandaloneArgs(s.DataDir, brokerAddress.String(), httpAddress.String(), settings...)
	ctx, cancel := context.WithTimeout(ctx, serverPatience)
	defer cancel()
	if err := s.Start(ctx); err != nil {
		s.Kill()
		return nil, fmt.Errorf("start the server: %w", err)
	}
	return s, nil
}

func stopServer(s *cluster.Process) error {
	ctx, cancel := context.WithTimeout(context.Background(), serverPatience)
	defer cancel()
	if err := s.Terminate(ctx); err != nil {
		return fmt.Errorf("%w\nIts data is kept in %s", err, s.DataDir)
	}
	return os.RemoveAll(s.DataDir)
}
