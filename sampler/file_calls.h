// Times the calls that work on a descriptor, for the hooks of POSIX I/O and of stdio. `run` makes
// the call and returns its result, which is a number of bytes if the call has a direction.
#pragma once

#include <functional>
#include <optional>

#include "sampler/calls.h"
#include "sampler/files.h"

namespace stallprof::sampler {

inline bool IsWorthTiming(const std::optional<File>& file) {
  return file && (file->is_notable || !IsInCall());
}

inline recording::Transfer TransferOf(File file, recording::Direction direction, long bytes) {
  const bool moves = direction != recording::Direction::kNone && bytes > 0;
  return {file.object, 0, direction, moves ? static_cast<std::uint64_t>(bytes) : 0};
}

// `bytes_of` takes the result of `run`.
template <typename Run, typename BytesOf = std::identity>
[[gnu::always_inline]] inline long TimeFileCall(const recording::Operation& operation,
                                                const void* caller, const std::optional<File>& file,
                                                recording::Direction direction, const Run& run,
                                                BytesOf bytes_of = {}) {
  if (!IsWorthTiming(file)) return run();
  Call call(operation, caller);
  call.About(file->object);
  const long result = run();
  call.Count(TransferOf(*file, direction, bytes_of(result)));
  call.End();
  return result;
}

// Another thread may be given the number as soon as the kernel has closed it, so it is forgotten
// before as well as after.
template <typename Run>
[[gnu::always_inline]] inline long TimeClose(const recording::Operation& operation,
                                             const void* caller, int descriptor, const Run& run) {
  const std::optional<File> file = KnownFileOf(descriptor);
  ForgetDescriptor(descriptor);
  const long result = TimeFileCall(operation, caller, file, recording::Direction::kNone, run);
  ForgetDescriptor(descriptor);
  return result;
}

}  // namespace stallprof::sampler
