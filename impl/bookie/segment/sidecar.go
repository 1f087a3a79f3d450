package segment

import (
	"errors"
	"fmt"

	"geminga/impl/env"
)

// The small files in the write directory, in format version 1. Numbers take 8 bytes.
//
//	identity  | preamble | length of cluster | cluster | bookie | checksum (4) |
//	manifest  | preamble | (segment number | salt | witness) ... | checksum (4) |
//	damaged   | preamble | ledger ... | checksum (4) |
const (
	identityName     = "identity"
	identityCopyName = "identity.copy"
	manifestName     = "manifest"
	damagedName      = "damaged"
	draftSuffix      = ".new"
)

// sidecarSalt keeps one file's content from passing as another's.
func sidecarSalt(name string) salt {
	if name == identityName {
		return unsalted
	}
	return salt(unsalted.checksum(0, []byte(name)))
}

// Identity says whose disk this is. The record also carries the format version.
type Identity struct{ Cluster, Bookie string }

// Identity returns the disk's identity, if it has one yet.
func (s *Store) Identity() (id Identity, found bool) {
	if s.identity == nil {
		return Identity{}, false
	}
	return *s.identity, true
}

// SetIdentity durably names a disk that has no name yet.
func (s *Store) SetIdentity(t *env.Task, id Identity) error {
	s.identityGate.Enter(t)
	defer s.identityGate.Leave()
	if s.closing {
		return ErrClosed
	}
	if err := s.writeIdentity(t, id, identityName, identityCopyName); err != nil {
		return err
	}
	s.identity = &id
	return nil
}

func (s *Store) writeIdentity(t *env.Task, id Identity, names ...string) error {
	body := appendWords(nil, int64(len(id.Cluster)))
	body = append(append(body, id.Cluster...), id.Bookie...)
	for _, name := range names {
		if err := s.writeSidecar(t, name, body); err != nil {
			return err
		}
	}
	return nil
}

// loadIdentity takes it from either copy, and returns the names of those that need writing again.
func (s *Store) loadIdentity(t *env.Task) (unsound []string, err error) {
	var damage error
	for _, name := range []string{identityName, identityCopyName} {
		id, err := s.readIdentity(t, name)
		switch {
		case errors.Is(err, ErrDamaged):
			damage, unsound = err, append(unsound, name)
		case err != nil:
			return nil, err
		case id == nil:
			unsound = append(unsound, name)
		case s.identity != nil && *s.identity != *id:
			return nil, fmt.Errorf("files %s and %s name different bookies: %w", identityName, identityCopyName, ErrDamaged)
		default:
			s.identity = id
		}
	}
	if s.identity == nil {
		return nil, damage
	}
	return unsound, nil
}

func (s *Store) readIdentity(t *env.Task, name string) (*Identity, error) {
	file, found := findFile(s.home.found, name)
	if !found {
		return nil, nil
	}
	body, err := s.readSidecar(t, file)
	if err != nil {
		return nil, err
	}
	if id, valid := decodeIdentity(body); valid {
		return &id, nil
	}
	return nil, fmt.Errorf("file %s is malformed: %w", name, ErrDamaged)
}

func decodeIdentity(body words) (id Identity, valid bool) {
	if len(body) >= wordBytes {
		if n := body.next(); n >= 0 && n <= int64(len(body)) {
			return Identity{Cluster: string(body[:n]), Bookie: string(body[n:])}, true
		}
	}
	return Identity{}, false
}

// readSidecar calls a file damaged if it cannot be read.
func (s *Store) readSidecar(t *env.Task, info env.FileInfo) (words, error) {
	b, err := retryRead(t, func() ([]byte, error) {
		file, err := s.home.open(t, info.Name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return readAt(t, file, make([]byte, info.Size), 0)
	})
	if err != nil {
		return nil, fmt.Errorf("read file %s: %w: %w", info.Name, err, ErrDamaged)
	}
	if err := checkVersion(info.Name, b); err != nil {
		return nil, err
	}
	b, intact := sidecarSalt(info.Name).verified(b, 0)
	if !intact || len(b) < preambleBytes {
		return nil, fmt.Errorf("file %s fails its checksum: %w", info.Name, ErrDamaged)
	}
	return b[preambleBytes:], nil
}

func (s *Store) writeSidecar(t *env.Task, name string, body []byte) error {
	data := sidecarSalt(name).appendChecksum(append(appendPreamble(nil), body...), 0, 0)
	return s.space.insist(t, func() error { return s.replaceSidecar(t, name, data) })
}

// replaceSidecar replaces a file whole: a crash leaves the old one or the new.
func (s *Store) replaceSidecar(t *env.Task, name string, data []byte) error {
	draft := name + draftSuffix
	err := s.writeDraft(t, draft, data)
	if err == nil {
		err = env.AwaitDone(t, func(done func(error)) { s.home.disk.Rename(t.Scope(), draft, name, done) })
	} else if errors.Is(err, env.ErrDiskFull) {
		err = errors.Join(err, s.home.remove(t, draft))
	}
	if err == nil {
		err = s.home.sync(t)
	}
	if err != nil {
		return fmt.Errorf("write file %s: %w", name, err)
	}
	return nil
}

func (s *Store) writeDraft(t *env.Task, name string, data []byte) error {
	file, err := s.home.create(t, name)
	if errors.Is(err, env.ErrFileExists) {
		s.env.Mark("segment: a crash left a draft behind")
		if err = s.home.remove(t, name); err == nil {
			file, err = s.home.create(t, name)
		}
	}
	if err != nil {
		return err
	}
	defer file.Close()
	return writeSync(t, file, data, 0)
}
