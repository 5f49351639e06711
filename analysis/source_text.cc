#include "analysis/source_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

#include "binary/source_frame.h"
#include "os/environment.h"
#include "os/files.h"

namespace stallprof::analysis {
namespace {

std::vector<std::string> Candidates(const std::string& path) {
  std::vector<std::string> directories = os::PathList("STALLPROF_SOURCE_PATH");
  directories.emplace_back(".");
  std::vector<std::string> candidates = {path};
  const std::string rooted = path.starts_with('/') ? path : "/" + path;
  for (const std::string& directory : directories) {
    for (std::size_t cut = 0; cut != std::string::npos; cut = rooted.find('/', cut + 1)) {
      candidates.push_back(directory + rooted.substr(cut));
    }
  }
  return candidates;
}

// A profile from elsewhere could name any file, such as a key, and a page would pass its lines on.
bool LooksLikeSource(const std::string& path) {
  static constexpr std::array kEndings = std::to_array<std::string_view>(
      {".c",   ".cc",  ".cp",  ".cpp", ".cxx",  ".c++",  ".cppm", ".h",   ".hh",  ".hpp",  ".hxx",
       ".h++", ".inc", ".inl", ".ipp", ".tcc",  ".tpp",  ".txx",  ".def", ".f",   ".for",  ".ftn",
       ".fpp", ".f77", ".f90", ".f95", ".f03",  ".f08",  ".f18",  ".fi",  ".fh",  ".fypp", ".s",
       ".asm", ".cu",  ".cuh", ".hip", ".ispc", ".rs",   ".go",   ".zig", ".d",   ".adb",  ".ads",
       ".m",   ".mm",  ".y",   ".yy",  ".l",    ".ll",   ".pyx",  ".pxd", ".src", ".pas",  ".icc",
       ".ixx", ".cuf", ".cl",  ".upc", ".i90",  ".impl", ".ii",   ".i",   ".ih",  ".h90"});
  std::error_code ignored;
  const std::filesystem::path file = std::filesystem::canonical(path, ignored);
  return binary::IsSystemHeader(file.native()) ||
         std::ranges::count(kEndings, absl::AsciiStrToLower(file.extension().string())) != 0;
}

std::string Cleaned(const std::string& line) {
  constexpr std::size_t kTabStop = 8;
  std::string text;
  for (const char letter : line) {
    if (letter == '\t') {
      text.append(kTabStop - text.size() % kTabStop, ' ');
    } else {
      text += letter;
    }
  }
  absl::StripTrailingAsciiWhitespace(&text);
  return text;
}

}  // namespace

absl::StatusOr<SourceText> SourceText::Read(const std::string& path) {
  for (const std::string& candidate : Candidates(path)) {
    struct stat status {};
    if (stat(candidate.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (!LooksLikeSource(candidate)) {
      return absl::PermissionDeniedError(fmt::format(
          "{} is not named like a source file, so its text is not shown. Look the lines up in an "
          "editor.",
          candidate));
    }
    if (static_cast<std::uint64_t>(status.st_size) > kMaxBytes) {
      return absl::OutOfRangeError(fmt::format(
          "{} has more than {} MiB, so its text is not shown. Look the lines up in an editor.",
          candidate, kMaxBytes >> 20));
    }
    std::ifstream file(candidate);
    if (!file) continue;
    SourceText source{candidate, static_cast<std::int64_t>(os::ModifiedNs(status))};
    // Files under /proc claim to be empty and can go on for ever.
    std::string content(status.st_size, '\0');
    content.resize(file.read(content.data(), status.st_size).gcount());
    if (content.starts_with("\xef\xbb\xbf")) content.erase(0, 3);
    const char line_end = content.find('\n') == std::string::npos ? '\r' : '\n';
    for (const auto line : absl::StrSplit(content, line_end)) {
      source.lines.push_back(Cleaned(std::string(line)));
    }
    if (content.ends_with(line_end)) source.lines.pop_back();
    return source;
  }
  return absl::NotFoundError(fmt::format(
      "{} cannot be read, so its text is not shown. Set STALLPROF_SOURCE_PATH to the directory "
      "that holds the sources now.",
      path));
}

}  // namespace stallprof::analysis
