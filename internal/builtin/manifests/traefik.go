package manifests

import (
	"cmp"

	networking "k8s.io/api/networking/v1"
)

// TraefikImage is the official image, without its registry.
const TraefikImage = "library/traefik:v3.7.1"

// ForTraefik reports whether an Ingress is of Traefik's class, or of none.
func ForTraefik(ingress *networking.Ingress) bool {
	class := ingress.Annotations["kubernetes.io/ingress.class"]
	if ingress.Spec.IngressClassName != nil {
		class = *ingress.Spec.IngressClassName
	}
	return cmp.Or(class, "traefik") == "traefik"
}
