package server

import (
	"fmt"
	"os"
	"path/filepath"

	"geminga/impl/bookie/segment"
	"geminga/impl/host"
)

const (
	// standaloneBookieAddress is stored in the metadata, so it is the same in every run.
	standaloneBookieAddress = host.PipeHost + ":3181"
	standaloneNodes         = 2
)

// launchStandalone starts a broker and a bookie on one data directory.
func launchStandalone(config Config) (*Server, error) {
	if err := config.secureBroker(); err != nil {
		return nil, err
	}
	return launch(config, standaloneNodes, (*Server).openListenerTLS, (*Server).openRemoteTLS, (*Server).takeDataDir, checkStoreVersions, (*Server).serveBrokerHTTP, (*Server).startBothNodes)
}

// checkStoreVersions does not leave that to the bookie, which starts after metadata has been written to.
func checkStoreVersions(_ *Server, config Config) error {
	for _, path := range append([]string{config.DataDir}, config.ledgerDirs...) {
		path = filepath.Join(path, host.BookieDirName)
		if err := segment.CheckVersions(os.DirFS(path)); err != nil {
			return fmt.Errorf("directory %s: %w", path, err)
		}
	}
	return nil
}

// startBothNodes begins with the broker, so that a port in use is found before any recovery. The
// broker also stops first, because its last writes need the bookie.
func (s *Server) startBothNodes(config Config) error {
	store, err := host.OpenMetadataStore(filepath.Join(config.DataDir, host.MetadataFileName), s.fail)
	if err != nil {
		return err
	}
	s.undo = append(s.undo, store.Close)
	shared := host.Options{Metadata: store, Pipes: new(host.Pipes)}
	if err := s.addBookie(config, shared); err != nil {
		return err
	}
	s.addBroker(config, shared)
	if err := s.startBroker(config); err != nil {
		return err
	}
	_, err = s.startMember(s.bookie, config.settings, standaloneBookieAddress)
	return err
}
