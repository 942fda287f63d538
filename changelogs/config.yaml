---
# `antsibull-changelog generate` renders changelog.yaml as CHANGELOG.rst.
title: idem.pve
changes_file: changelog.yaml
changes_format: combined
changelog_filename_template: ../CHANGELOG.rst
changelog_filename_version_depth: 0
keep_fragments: false
mention_ancestor: false
notesdir: fragments
prelude_section_name: release_summary
prelude_section_title: Release Summary
use_fqcn: true
sections:
  - [major_changes, Major Changes]
  - [breaking_changes, Upgrade Notes]
  - [minor_changes, Minor Changes]
  - [deprecated_features, Deprecated Features]
  - [removed_features, Removed Features]
  - [security_fixes, Security Fixes]
  - [bugfixes, Bugfixes]
  - [known_issues, Known Issues]
