# It has the names and labels of the official chart, and little else.
apiVersion: v2
name: traefik
version: 1.0.0
