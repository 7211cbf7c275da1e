apiVersion: v2
name: hangar
description: Runs coding agents on the GitHub Copilot CLI runtime, and turns their work into draft pull requests
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
