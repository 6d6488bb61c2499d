#!/bin/sh
# describe_abi.sh INCLUDES LIBRARY: prints all that a compiled program depends on, to compare with abi.txt.
# It reads the names from the headers, so that nothing that is added there is left out.
set -eu
export LC_ALL=C
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

objdump -p "$2" | awk '$1 == "SONAME" { print "soname", $2 }'
# Weak functions are inline ones, which each program has for itself.
nm --dynamic --defined-only --with-symbol-versions "$2" | awk '$2 ~ /[TV]/ { print "symbol", $3 }' | sort

{
  cat <<'END'
#include <allot/allot.h>
#include <allot/allot.hpp>
#include <allot/metering.hpp>
#include <cstdio>
#include <typeinfo>
#define VALUE(name) std::printf("value %s %lld\n", #name, static_cast<long long>(name));
#define SIZE(type) std::printf("size %s %zu\n", #type, sizeof(type));
#define FIELD(type, name) \
  std::printf("field %s.%s %zu %zu\n", #type, #name, offsetof(type, name), sizeof(type::name));
#define FUNCTION(symbol) std::printf("function %s %s\n", #symbol, typeid(symbol).name());
int main() {
END
  cat "$1/allot/allot.h" "$1"/allot/*.hpp | sed 's| *//.*||' | awk '
    /^namespace allot/ { scope = "allot::" }
    /^#define ALLOT_[A-Z_]* / && !scope { print "VALUE(" $2 ")" }
    /^  ALLOT_/ && !scope { sub(/,/, ""); print "VALUE(" $1 ")" }
    /^[a-z].*[ *]allot_[a-z_]*\(/ { sub(/\(.*/, ""); print "FUNCTION(" $NF ")" }
    /^(typedef )?struct [A-Za-z_]* \{/ { type = scope $(NF - 1); print "SIZE(" type ")" }
    /^enum class .*\{$/ { values = scope $3 }
    values && /^  [a-z_]*,$/ { sub(/,/, ""); print "VALUE(" values "::" $1 ")" }
    /^\}/ { type = values = "" }
    type && /^  [a-zA-Z][^(]*;$/ && !/^  enum/ { sub(/( =|[[{;]).*/, ""); print "FIELD(" type ", " $NF ")" }'
  cat <<'END'
  SIZE(allot_status) SIZE(allot::Client) SIZE(allot::Quota) SIZE(allot::Hold) SIZE(allot::Producer)
  SIZE(allot::Result<allot::Hold>) SIZE(allot::Outcome) SIZE(allot::Error)
}
END
} >"$work/layout.cpp"
c++ -std=c++20 -I"$1" -Wno-invalid-offsetof "$work/layout.cpp" -o "$work/layout"
"$work/layout"
