package images

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"time"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"rove/internal/cluster"
	"rove/internal/store/blobs"
)

// Mirror is the registry that this node's containerd asks first. It answers only by digest, which containerd verifies,
// so a tag is always resolved by its own registry.
type Mirror struct{ From blobs.Source }

var byDigest = regexp.MustCompile(`/(manifests|blobs)/(sha256:[0-9a-f]{64})$`)

func (m Mirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	parts := byDigest.FindStringSubmatch(r.URL.Path)
	if parts == nil || r.Method != http.MethodGet && r.Method != http.MethodHead {
		http.NotFound(w, r)
		return
	}
	digest := cluster.Digest(parts[2])
	content, err := m.From.Open(r.Context(), digest)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer content.Close()
	mediaType := "application/octet-stream"
	if parts[1] == "manifests" {
		mediaType = manifestType(content, digest)
	}
	if mediaType == "" {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Docker-Content-Digest", string(digest))
	http.ServeContent(w, r, "", time.Time{}, content)
}

// manifestType returns nothing unless content is a manifest or an index with this digest.
func manifestType(content io.Reader, digest cluster.Digest) string {
	digester := cluster.NewDigester()
	text, err := io.ReadAll(io.TeeReader(io.LimitReader(content, maxDocument), digester))
	var document struct {
		SchemaVersion int               `json:"schemaVersion"`
		MediaType     string            `json:"mediaType"`
		Manifests     []json.RawMessage `json:"manifests"`
	}
	switch {
	case err != nil || digester.Blob().Digest != digest || json.Unmarshal(text, &document) != nil || document.SchemaVersion != 2:
		return ""
	case document.MediaType != "":
		return document.MediaType
	case document.Manifests != nil:
		return oci.MediaTypeImageIndex
	}
	return oci.MediaTypeImageManifest
}
