package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
)

func (r release) download(ctx context.Context, dir string) error {
	for _, program := range r.programs {
		url := r.url(program)
		body, err := getVerified(ctx, url, url+r.sumSuffix)
		if err == nil && strings.HasSuffix(url, ".tar.gz") {
			body, err = unpack(body, program)
		}
		if err != nil {
			return fmt.Errorf("download %s: %w; put %s %s on PATH, or install micromamba", url, err, program, r.oldest)
		}
		if err := os.WriteFile(filepath.Join(dir, program), body, 0o755); err != nil {
			return err
		}
	}
	return nil
}

func getVerified(ctx context.Context, url, sumURL string) ([]byte, error) {
	published, err := get(ctx, sumURL)
	if err != nil {
		return nil, err
	}
	body, err := get(ctx, url)
	if err != nil {
		return nil, err
	}
	if sum := fmt.Appendf(nil, "%x", sha256.Sum256(body)); !bytes.HasPrefix(published, sum) {
		return nil, fmt.Errorf("its SHA-256 is %s, not the published one", sum)
	}
	return body, nil
}

func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

func unpack(archive []byte, program string) ([]byte, error) {
	plain, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	for files := tar.NewReader(plain); ; {
		header, err := files.Next()
		if err != nil {
			return nil, fmt.Errorf("find %s in the archive: %w", program, err)
		}
		if path.Base(header.Name) == program {
			return io.ReadAll(files)
		}
	}
}
