// An error has its cause on one line, and the remedy on the next.
#pragma once

#include <absl/status/status.h>

#include <algorithm>
#include <string>

namespace stallprof::os {

// For a note, which is one paragraph.
inline std::string OneLine(const absl::Status& error) {
  std::string text(error.message());
  std::ranges::replace(text, '\n', ' ');
  return text;
}

}  // namespace stallprof::os
