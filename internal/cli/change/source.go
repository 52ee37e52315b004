package change

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"rove/internal/base/fault"
	"rove/internal/cluster"
	"rove/internal/node/upgrade/program"
)

const sumsFile = "SHA256SUMS"

// source is a binary on this machine.
type source struct {
	program.File
	name string
	file *os.File
	// downloaded is a file that is deleted afterwards.
	downloaded bool
}

func (s source) close() {
	s.file.Close()
	if s.downloaded {
		_ = os.Remove(s.file.Name())
	}
}

// openSource opens a file or downloads a URL, and checks it against sums or else the SHA256SUMS beside it.
func openSource(ctx context.Context, p *progress, place string, sums []cluster.Digest) (s source, err error) {
	var listed cluster.Digest
	if strings.HasPrefix(place, "https://") || strings.HasPrefix(place, "http://") {
		s, listed, err = download(ctx, p, place, len(sums) > 0)
	} else {
		s, listed, err = openFile(place)
	}
	if err != nil {
		return s, err
	}
	if len(sums) == 0 && listed != "" {
		sums = []cluster.Digest{listed}
	}
	if err := s.check(sums); err != nil {
		s.close()
		return s, fault.Errorf("%s: %w", s.name, err).Remedy("copy or download it again; nothing was changed")
	}
	if len(sums) == 0 {
		p.say("%s is a whole program for %s. No checksum was given or is beside it; its own is %s", s.name, s.Arch, s.Packed.Digest.Hex())
	} else {
		p.say("%s is for %s, and its checksum is right", s.name, s.Arch)
	}
	return s, nil
}

func (s *source) check(sums []cluster.Digest) (err error) {
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if s.File, err = program.Inspect(s.file); err != nil {
		return err
	}
	if len(sums) > 0 && !slices.Contains(sums, s.Packed.Digest) {
		return fmt.Errorf("its checksum is %s, which is not the expected one", s.Packed.Digest.Hex())
	}
	_, err = s.file.Seek(0, io.SeekStart)
	return err
}

func openFile(name string) (_ source, listed cluster.Digest, _ error) {
	file, err := os.Open(name)
	if err != nil {
		return source{}, "", err
	}
	if sums, err := os.Open(filepath.Join(filepath.Dir(name), sumsFile)); err == nil {
		defer sums.Close()
		listed = findSum(sums, filepath.Base(name))
	}
	return source{name: name, file: file}, listed, nil
}

func download(ctx context.Context, p *progress, address string, hasSum bool) (s source, listed cluster.Digest, err error) {
	u, err := url.Parse(address)
	if err != nil {
		return s, "", fault.Usagef("that is no URL") // and it may hold a secret
	}
	s = source{name: path.Base(u.Path), downloaded: true}
	if !hasSum {
		if listed, err = fetchSum(ctx, u); err != nil {
			return s, "", fault.Errorf("%s has no checksum: %w", s.name, err).Remedy("give it as --sha256")
		}
	}
	response, err := get(ctx, u)
	if err != nil {
		return s, "", err
	}
	defer response.Body.Close()
	if s.file, err = os.CreateTemp("", "rove-upgrade-"); err != nil {
		return s, "", err
	}
	if _, err := io.Copy(s.file, p.counting("Downloading "+s.name, response.Body, response.ContentLength)); err != nil {
		s.close()
		return s, "", fmt.Errorf("download %s: %w", s.name, err)
	}
	return s, listed, nil
}

func fetchSum(ctx context.Context, file *url.URL) (cluster.Digest, error) {
	if file.Scheme != "https" {
		return "", errors.New("one that comes over plain HTTP would prove nothing")
	}
	response, err := get(ctx, file.ResolveReference(&url.URL{Path: sumsFile}))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	for step := response.Request; step != nil; step = redirectedFrom(step) {
		if step.URL.Scheme != "https" {
			return "", errors.New(sumsFile + " came by way of plain HTTP")
		}
	}
	if sum := findSum(response.Body, path.Base(file.Path)); sum != "" {
		return sum, nil
	}
	return "", errors.New(sumsFile + " does not list it")
}

func redirectedFrom(r *http.Request) *http.Request {
	if r.Response == nil {
		return nil
	}
	return r.Response.Request
}

// get keeps the URL out of its errors, since that may hold a secret.
func get(ctx context.Context, u *url.URL) (*http.Response, error) {
	what := path.Base(u.Path) + " from " + u.Host
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, fault.Usagef("that is no URL")
	}
	// Otherwise a gzipped file might arrive unpacked, with another checksum.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", what, errors.Unwrap(err))
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("get %s: %s", what, response.Status)
	}
	return response, nil
}

// findSum returns a file's digest from the output of sha256sum, or nothing.
func findSum(sums io.Reader, name string) cluster.Digest {
	for lines := bufio.NewScanner(io.LimitReader(sums, 1<<20)); lines.Scan(); {
		hash, rest, _ := strings.Cut(strings.TrimSpace(lines.Text()), " ")
		listed := strings.TrimPrefix(strings.TrimLeft(rest, " *"), "./")
		if digest, err := parseSum(hash); err == nil && listed == name {
			return digest
		}
	}
	return ""
}

func parseSum(text string) (cluster.Digest, error) {
	digest := cluster.DigestFromHex(cluster.Digest(strings.ToLower(text)).Hex())
	if !digest.Valid() {
		return "", errors.New("write a checksum as 64 hexadecimal digits")
	}
	return digest, nil
}
