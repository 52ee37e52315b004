package filetree

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func writeAt(path string, offset int64, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt([]byte(text), offset)
	return errors.Join(err, file.Close())
}

// sample has one of each thing that is kept.
func sample(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	odd := dir + "/a/\xff\n" + strings.Repeat("é", 100)
	must(t,
		os.MkdirAll(dir+"/a/b", 0o700), os.WriteFile(dir+"/a/b/file", []byte("text"), 0o600), os.WriteFile(odd, nil, 0o600),
		os.WriteFile(dir+"/a.txt", []byte("sorts between a and a/b"), 0o644),
		os.Link(dir+"/a/b/file", dir+"/hard"), os.Symlink("/etc", dir+"/soft"), unix.Mkfifo(dir+"/pipe", 0o640),
		writeAt(dir+"/sparse", 1<<20, "one"), writeAt(dir+"/sparse", 3<<20, "two"), os.Truncate(dir+"/sparse", 8<<20),
		writeAt(dir+"/void", 0, ""), os.Truncate(dir+"/void", 1<<20),
	)
	if os.Geteuid() == 0 {
		must(t, os.Lchown(dir+"/soft", 12, 34), os.Chown(dir+"/hard", 1<<22, 56), os.Chown(dir+"/a", 78, 90))
	}
	if err := unix.Setxattr(dir+"/hard", "user.a=%3D", []byte("\x00value"), 0); !errors.Is(err, unix.ENOTSUP) {
		must(t, err)
	}
	must(t, unix.Chmod(dir+"/hard", 0o4751), unix.Chmod(dir+"/a", 0o3775), unix.Chmod(dir, 0o777), os.Chtimes(dir+"/a", time.Time{}, time.Unix(1e9, 123)))
	return dir
}

func list(t *testing.T, dir string) (lines []string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var stat unix.Stat_t
		must(t, err, unix.Lstat(path, &stat))
		target, _ := os.Readlink(path)
		line := fmt.Sprintf("%q %o %d:%d %v %d %s", path[len(dir):], stat.Mode, stat.Uid, stat.Gid, stat.Mtim, stat.Nlink, target)
		if entry.Type().IsRegular() {
			text, err := os.ReadFile(path)
			must(t, err)
			attribute := make([]byte, 8)
			_, _ = unix.Getxattr(path, "user.a=%3D", attribute)
			line += fmt.Sprintf("%x %q holes=%t", sha256.Sum256(text), attribute, stat.Blocks*512 < stat.Size/2)
		}
		lines = append(lines, line)
		return nil
	}))
	return lines
}

func streamOf(t testing.TB, dir string) []byte {
	t.Helper()
	var stream bytes.Buffer
	must(t, Write(&stream, dir))
	return stream.Bytes()
}

func TestATreeComesBackAsItWas(t *testing.T) {
	from, to := sample(t), t.TempDir()+"/copy"
	stream := streamOf(t, from)
	rest := bytes.NewReader(append(slices.Clone(stream), "more"...))
	must(t, Extract(rest, to))
	if got, want := list(t, to), list(t, from); !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	summary, err := Check(bytes.NewReader(stream))
	if err != nil || summary.Changed.Count != 0 || summary.Size == 0 || summary.Size > 1<<20 || len(stream) > 1<<20 || rest.Len() != len("more") {
		t.Errorf("%d bytes, of which %d are unread, give %+v, %v", len(stream), rest.Len(), summary, err)
	}
	if err := Extract(bytes.NewReader(stream), to); !errors.Is(err, fs.ErrExist) {
		t.Errorf("into a folder that exists: %v", err)
	}
}

func TestOnlyAWholeStreamReads(t *testing.T) {
	stream := streamOf(t, sample(t))
	for at := 0; at <= len(stream)-3*512; at += 256 { // the last two blocks are padding
		if _, err := Check(bytes.NewReader(stream[:at])); err == nil {
			t.Fatalf("a cut at byte %d of %d passes", at, len(stream))
		}
	}
	var failed bytes.Buffer
	writeErr := Write(&failed, t.TempDir()+"/absent")
	if _, err := Check(&failed); !errors.Is(writeErr, fs.ErrNotExist) || !strings.Contains(fmt.Sprint(err), "no such file") {
		t.Errorf("a missing folder gives %v, and reads with %v", writeErr, err)
	}
}

// meddler calls meddle at the first write, which comes part of the way through a large file.
type meddler struct {
	bytes.Buffer
	meddle func()
}

func (m *meddler) Write(p []byte) (int, error) {
	if m.Len() == 0 {
		m.meddle()
	}
	return m.Buffer.Write(p)
}

func TestATreeThatChangesMeanwhile(t *testing.T) {
	dir, outside, to := t.TempDir(), t.TempDir(), t.TempDir()+"/copy"
	must(t,
		os.WriteFile(outside+"/file", []byte("not the pod's"), 0o600), os.Mkdir(dir+"/a", 0o700), os.Mkdir(dir+"/folder", 0o700),
		os.WriteFile(dir+"/a/big", bytes.Repeat([]byte("x"), 8*bufferSize), 0o600), os.WriteFile(dir+"/a/file", []byte("the pod's own"), 0o600),
		os.WriteFile(dir+"/gone", nil, 0o600), os.WriteFile(dir+"/pipe", nil, 0o600),
	)
	stream := &meddler{meddle: func() {
		must(t,
			os.Truncate(dir+"/a/big", 1), os.Remove(dir+"/gone"), os.Remove(dir+"/pipe"), unix.Mkfifo(dir+"/pipe", 0o600),
			os.Rename(dir+"/a", dir+"/z"), os.Symlink(outside, dir+"/a"), os.Remove(dir+"/folder"), os.Symlink(outside, dir+"/folder"),
		)
	}}
	must(t, Write(stream, dir))
	if bytes.Contains(stream.Bytes(), []byte("not the pod's")) || !bytes.Contains(stream.Bytes(), []byte("the pod's own")) {
		t.Error("a link was followed")
	}
	summary, err := Check(bytes.NewReader(stream.Bytes()))
	if got := summary.Changed.String(); err != nil || got != `"a/big", "gone"` {
		t.Errorf("changed: %s, %v", got, err)
	}
	must(t, Extract(stream, to))
}

func TestAnOverlongPathIsNamed(t *testing.T) {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	must(t, root.MkdirAll(strings.Repeat(strings.Repeat("n", 250)+"/", 18), 0o700))
	summary, err := Check(bytes.NewReader(streamOf(t, dir)))
	if err != nil || summary.Skipped.Count != 1 {
		t.Errorf("got %d, %v", summary.Skipped.Count, err)
	}
}

func TestNamesAreBounded(t *testing.T) {
	var names Names
	for i := range 25 {
		names.add(fmt.Sprint(i, "\n"))
	}
	if got := names.String(); !strings.HasSuffix(got, `"9\n" and 15 more`) {
		t.Errorf("got %s", got)
	}
}

func forge(t testing.TB, entries ...tar.Header) []byte {
	t.Helper()
	var stream bytes.Buffer
	w := tar.NewWriter(&stream)
	for _, h := range append([]tar.Header{{Name: ".", Typeflag: tar.TypeDir}}, entries...) {
		h.Uid, h.Gid, h.Mode = os.Geteuid(), os.Getegid(), 0o777
		must(t, w.WriteHeader(&h))
		_, err := io.CopyN(w, zeros{}, h.Size)
		must(t, err)
	}
	must(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{endRecord: "{}"}}), w.Close())
	return stream.Bytes()
}

// extractBeside extracts next to a folder "outside", and fails if that is touched.
func extractBeside(t *testing.T, stream []byte) error {
	t.Helper()
	dir := t.TempDir()
	must(t, os.Mkdir(dir+"/outside", 0o700), os.WriteFile(dir+"/outside/file", []byte("safe"), 0o600))
	before := list(t, dir+"/outside")
	err := Extract(bytes.NewReader(stream), dir+"/copy")
	entries, _ := os.ReadDir(dir)
	if after := list(t, dir+"/outside"); !slices.Equal(after, before) || len(entries) != 2 {
		t.Errorf("the stream reached outside: %q", after)
	}
	return err
}

func hostileStreams(t testing.TB) map[string][]byte {
	t.Helper()
	file := func(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeReg, Size: 1} }
	link := func(kind byte, name, to string) tar.Header {
		return tar.Header{Name: name, Typeflag: kind, Linkname: to}
	}
	record := func(size int64, key, value string) tar.Header {
		return tar.Header{Name: "a", Typeflag: tar.TypeReg, Size: size, PAXRecords: map[string]string{key: value}}
	}
	out := link(tar.TypeSymlink, "a", "../outside")
	return map[string][]byte{
		"a path that climbs":          forge(t, file("../outside/new")),
		"an absolute path":            forge(t, file("/new")),
		"a file through a link":       forge(t, out, file("a/new")),
		"a file over a link":          forge(t, link(tar.TypeSymlink, "a", "../outside/file"), file("a")),
		"a folder over a link":        forge(t, out, tar.Header{Name: "a", Typeflag: tar.TypeDir}),
		"a hard link that climbs":     forge(t, link(tar.TypeLink, "a", "../outside/file")),
		"a hard link through a link":  forge(t, out, link(tar.TypeLink, "b", "a/file")),
		"a second root":               forge(t, tar.Header{Name: ".", Typeflag: tar.TypeDir}),
		"a device":                    forge(t, tar.Header{Name: "a", Typeflag: tar.TypeChar}),
		"data for no file":            forge(t, out, record(1, offsetRecord, "0")),
		"data beyond the end":         forge(t, record(0, sizeRecord, "10"), record(2, offsetRecord, "9")),
		"a size that is not a number": forge(t, record(0, sizeRecord, "many")),
	}
}

func TestNoStreamReachesOutside(t *testing.T) {
	must(t, extractBeside(t, forge(t, tar.Header{Name: "a", Typeflag: tar.TypeSymlink, Linkname: "../outside/file"})))
	for name, stream := range hostileStreams(t) {
		if extractBeside(t, stream) == nil {
			t.Errorf("%s passes", name)
		}
	}
}

// recorder notes what a stream would make.
type recorder struct {
	nowhere
	kinds map[string]byte
	t     *testing.T
}

func (r recorder) add(h *tar.Header, _ int64) error {
	_, twice := r.kinds[h.Name]
	if twice || !filepath.IsLocal(h.Name) || h.Name != "." && r.kinds[filepath.Dir(h.Name)] != tar.TypeDir {
		r.t.Fatalf("%q is made twice, or outside the stream's own folders", h.Name)
	}
	r.kinds[h.Name] = h.Typeflag
	return nil
}

func FuzzRead(f *testing.F) {
	f.Add(streamOf(f, sample(f)))
	for _, stream := range hostileStreams(f) {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		_, _ = read(bytes.NewReader(stream), recorder{kinds: map[string]byte{}, t: t})
	})
}
