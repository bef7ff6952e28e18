#!/bin/sh
# embed.sh FILE…: prints the GPU's code as one C++ string, without the lines that tie the files together.
set -eu
printf 'R"kernels(\n'
sed -e '/^#pragma once/d' -e '/^#include "/d' "$@"
printf ')kernels"\n'
