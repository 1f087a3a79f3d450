package segment

import (
	"io"
	"io/fs"
	"slices"
)

// IsStoreFile reports whether a name is that of a store's file which opens with the preamble.
func IsStoreFile(name string) bool {
	return IsSegment(name) || slices.Contains([]string{identityName, identityCopyName, manifestName, damagedName}, name)
}

// CheckVersions refuses a directory that has a store's file of another version, as Open would. It
// leaves whatever it cannot read to Open.
func CheckVersions(directory fs.FS) error {
	files, _ := fs.ReadDir(directory, ".")
	for _, file := range files {
		if IsStoreFile(file.Name()) {
			if err := checkFileVersion(directory, file.Name()); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkFileVersion(directory fs.FS, name string) error {
	file, err := directory.Open(name)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }() // It was only read.
	info, err := file.Stat()
	content, seekable := file.(io.ReaderAt)
	if err != nil || !seekable {
		return nil
	}
	read := func(offset int64, length int) []byte {
		b := make([]byte, length)
		n, _ := content.ReadAt(b, offset)
		return b[:n]
	}
	if err := checkVersion(name, read(0, preambleBytes)); err != nil {
		return err
	}
	if id, valid := parseSegmentName(name); valid && info.Size() >= trailerBytes {
		offset := info.Size() - trailerBytes
		if b, intact := id.salt.verified(read(offset, trailerBytes), trailerPlace(offset)); intact && len(b) >= wordBytes {
			trailer := words(b)
			return checkTrailerVersion(name, trailer.next())
		}
	}
	return nil
}
