# Parsing these headers is a third of the build, so the targets outside the user's process share one
# parse. -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON turns that off, as clang-tidy and ccache need.
file(CONFIGURE OUTPUT precompiled.cc CONTENT "")
add_library(precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cc)
target_link_libraries(precompiled PRIVATE absl::flat_hash_map absl::statusor fmt::fmt)
target_precompile_headers(precompiled PRIVATE
  <absl/container/btree_map.h> <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
  <absl/status/statusor.h> <absl/strings/str_split.h> <fmt/format.h> <algorithm> <filesystem>
  <functional> <map> <optional> <set> <span> <string> <variant> <vector>)

foreach(target analysis attach binary collect diagnose events perf_data profile report stallprof)
  target_precompile_headers(${target} REUSE_FROM precompiled)
endforeach()
