# The layouts and the ring are headers alone, so that the sampler can use them.
add_library(recording_core INTERFACE)

add_library(recording STATIC decoder.cc file.cc launch.cc packing.cc)
target_link_libraries(recording
  PUBLIC recording_core absl::status absl::statusor absl::flat_hash_map
  PRIVATE os fmt::fmt nlohmann_json::nlohmann_json system::xxhash system::zstd)
