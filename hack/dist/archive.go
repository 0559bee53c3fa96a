package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// member is a file of an archive. It has a mode of its own, so that the builder's umask does not matter.
type member struct {
	name, source string
	mode         fs.FileMode
}

// writeArchive writes a .zip, a .tar.gz or a .tar, as path ends.
func writeArchive(path string, members []member) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	switch filepath.Ext(path) {
	case ".zip":
		err = writeZip(file, members)
	case ".gz":
		compressed := gzip.NewWriter(file)
		err = errors.Join(writeTar(compressed, members), compressed.Close())
	default:
		err = writeTar(file, members)
	}
	return errors.Join(err, file.Close())
}

func writeTar(w io.Writer, members []member) error {
	archive := tar.NewWriter(w)
	for _, m := range members {
		info, err := os.Stat(m.source)
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(&tar.Header{
			Name: m.name, Mode: int64(m.mode), Size: info.Size(), ModTime: info.ModTime(),
		}); err != nil {
			return err
		}
		if err := copyFile(archive, m.source); err != nil {
			return err
		}
	}
	return archive.Close()
}

func writeZip(w io.Writer, members []member) error {
	archive := zip.NewWriter(w)
	for _, m := range members {
		info, err := os.Stat(m.source)
		if err != nil {
			return err
		}
		header := &zip.FileHeader{Name: m.name, Method: zip.Deflate, Modified: info.ModTime()}
		header.SetMode(m.mode)
		content, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if err := copyFile(content, m.source); err != nil {
			return err
		}
	}
	return archive.Close()
}
