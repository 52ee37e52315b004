apiVersion: v2
name: twice
version: 1.0.0
