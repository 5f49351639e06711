// Keeps the sampler's two variables in the environment of each new program.
//
// Where a program passes on an environment without them (`env -i`), they are added for the exec,
// and the next image takes them out again before its own code runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace stallprof::sampler {

struct SegmentName {
  std::uint64_t id;
  std::uint64_t token;
};

// Called once, at start-up. Undoes in place what the image before added to `environment`.
std::optional<SegmentName> AdoptEnvironment(char** environment);

// Allocates nothing and changes nothing shared, so that a child of vfork may use it.
class ChildEnvironment {
 public:
  explicit ChildEnvironment(char* const* given);

  // The memory, aligned for pointers, that Build needs; 0 if the given environment will do.
  std::size_t bytes() const { return bytes_; }
  char* const* Build(void* memory) const;

 private:
  char* const* given_;
  std::size_t count_ = 0;
  const char* given_preload_ = nullptr;
  bool add_preload_ = false;
  bool add_segment_ = false;
  bool drop_preload_ = false;
  std::size_t bytes_ = 0;
};

}  // namespace stallprof::sampler
