package server

import (
	"context"
	"fmt"
	"path/filepath"
	"syscall"

	"geminga/impl/env"
	"geminga/impl/host"
	"geminga/impl/server/metrics"
)

// snapshot asks each node for its figures, on its own loop.
func (s *Server) snapshot(ctx context.Context, config Config) (snapshot metrics.Snapshot, err error) {
	if snapshot.Ready = s.serving(); !snapshot.Ready {
		return snapshot, nil
	}
	if s.etcd != nil {
		snapshot.Etcd = new(s.etcd.Stats())
	}
	if s.bookie != nil {
		if snapshot.Bookie, err = measureBookie(filepath.Join(config.DataDir, host.BookieDirName)); err != nil {
			return snapshot, err
		}
		figures := snapshot.Bookie
		if err := s.bookie.runner.RunTask(ctx, func(*env.Task, *env.Env) error {
			figures.Stats = s.bookie.node.BookieStats()
			return nil
		}); err != nil {
			return metrics.Snapshot{}, err
		}
	}
	if s.broker != nil {
		err = s.broker.runner.RunTask(ctx, func(t *env.Task, _ *env.Env) error {
			snapshot.Broker = new(s.broker.node.Admin().Observe(t, config.topicMetrics))
			return nil
		})
	}
	return snapshot, err
}

func measureBookie(directory string) (*metrics.Bookie, error) {
	var space syscall.Statfs_t
	if err := syscall.Statfs(directory, &space); err != nil {
		return nil, fmt.Errorf("measure %s: %w", directory, err)
	}
	block := uint64(space.Bsize)
	return &metrics.Bookie{DiskBytes: space.Blocks * block, DiskFreeBytes: space.Bavail * block}, nil
}
