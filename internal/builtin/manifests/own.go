package manifests

import (
	"embed"
	"encoding/json"
	"fmt"
	"strings"
)

// DefaultRegistry has the images of rove's own objects, unless system-default-registry names another.
const DefaultRegistry = "docker.io"

//go:embed own/*.yaml
var own embed.FS

// Own returns one of rove's own sets of objects. Each value goes where $KEY is, as text.
func Own(name string, values map[string]string) Objects {
	text, err := own.ReadFile("own/" + name + ".yaml")
	var pairs []string
	for key, value := range values {
		quoted, _ := json.Marshal(value)
		pairs = append(pairs, "$"+key, string(quoted))
	}
	objects, parseErr := Parse(strings.NewReplacer(pairs...).Replace(string(text)))
	if err != nil || parseErr != nil {
		panic(fmt.Sprint("rove's own manifest ", name, ": ", err, parseErr))
	}
	return objects
}
