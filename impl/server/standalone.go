package server

import (
	"path/filepath"

	"geminga/impl/host"
)

const (
	metadataFileName = "metadata.db"
	// standaloneBookieAddress is stored in the metadata, so it is the same in every run.
	standaloneBookieAddress = host.PipeHost + ":3181"
	standaloneNodes         = 2
)

// launchStandalone starts a broker and a bookie on one data directory.
func launchStandalone(config Config) (*Server, error) {
	if err := config.secureBroker(); err != nil {
		return nil, err
	}
	return launch(config, standaloneNodes, (*Server).openListenerTLS, (*Server).openRemoteTLS, (*Server).takeDataDir, (*Server).serveBrokerHTTP, (*Server).startBothNodes)
}

// startBothNodes begins with the broker, so that a port in use is found before any recovery. The
// broker also stops first, because its last writes need the bookie.
func (s *Server) startBothNodes(config Config) error {
	store, err := host.OpenMetadataStore(filepath.Join(config.DataDir, metadataFileName), s.fail)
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
