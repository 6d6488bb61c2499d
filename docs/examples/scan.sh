#!/bin/sh
# Prints the bytes in each folder under $1 as the usage of the quota disk/<folder>.
set -eu
cd "$1"
echo quota,actual
for folder in */; do
  [ -d "$folder" ] || continue
  size=$(du -sb -- "$folder")
  printf '"disk/%s",%s\n' "$(printf %s "${folder%/}" | sed 's/"/""/g')" "${size%%[!0-9]*}"
done
