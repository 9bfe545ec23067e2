{{- /* All that no value changes. `make docs` writes the file from `geass operator manifests`. */ -}}
{{ .Files.Get "files/base.yaml" | replace "namespace: geass-system" (print "namespace: " (quote .Release.Namespace)) | replace "geass-system" .Release.Namespace }}
