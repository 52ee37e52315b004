name: rove
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The rove project
description: Kubernetes that keeps working when the network does not stay put
license: Apache-2.0
depends: [nftables]
contents:
  - {src: bin/rove, dst: /usr/bin/rove, file_info: {mode: 0755}}
  - {src: LICENSE, dst: /usr/share/doc/rove/copyright}
  - {src: dist/THIRD-PARTY-LICENSES.txt, dst: /usr/share/doc/rove/THIRD-PARTY-LICENSES.txt}
scripts:
  postinstall: packaging/postinstall
  preremove: packaging/preremove
