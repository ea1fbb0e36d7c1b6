package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
)

// writeTarball puts the files below the folder top. Folders get no entry, so that
// unpacking into /usr/local leaves the owners and modes of its own alone.
func (r release) writeTarball(path, top string, files []file) error {
	var data bytes.Buffer
	packed := gzip.NewWriter(&data)
	archive := tar.NewWriter(packed)
	for _, f := range files {
		if !f.in(tarball) || f.mode.IsDir() {
			continue
		}
		if err := r.add(archive, top, f); err != nil {
			return err
		}
	}
	if err := errors.Join(archive.Close(), packed.Close()); err != nil {
		return err
	}
	return os.WriteFile(path, data.Bytes(), 0o644)
}

func (r release) add(archive *tar.Writer, top string, f file) error {
	header := tar.Header{Name: top + "/" + f.path, Mode: int64(f.mode.Perm()), ModTime: r.date}
	if f.mode&fs.ModeSymlink != 0 {
		header.Typeflag, header.Linkname = tar.TypeSymlink, f.source
		return archive.WriteHeader(&header)
	}
	content, err := os.ReadFile(f.source)
	if err != nil {
		return err
	}
	header.Size = int64(len(content))
	if err := archive.WriteHeader(&header); err != nil {
		return err
	}
	_, err = archive.Write(content)
	return err
}
