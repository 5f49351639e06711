// Numbers and names as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/amounts.h"
#include "profile/model.h"

namespace stallprof::report {

using analysis::Counted;
using analysis::FormatBytes;
using analysis::FormatCount;
using analysis::FormatPercent;
using analysis::FormatSeconds;

std::string FormatNumber(double number);  // 0.4132, or 9,920
std::string FormatChange(double change);  // +35%

std::string ProcessName(const profile::Process& process);  // rank 3: app (pid 4711 on node1)
std::string ThreadName(const profile::Thread& thread);     // worker (tid 4712)

// Control characters and broken UTF-8 become '?', so that a name cannot drive the terminal.
std::string Printable(std::string_view text);

// In characters.
std::size_t Width(std::string_view printable);

// Cuts the middle from text that is wider than `width`.
std::string Shorten(std::string_view printable, std::size_t width);

// Cuts the outermost callers from a call path, as in "solve < step < …".
std::string ShortenPath(std::string_view printable, std::size_t width);

// Breaks text anywhere into at most `most` lines, and cuts what is left.
std::vector<std::string> Pieces(std::string_view printable, std::size_t width, std::size_t most);

// Breaks at spaces; lines after the first begin with `indent` spaces. Ends with a newline.
std::string Wrap(std::string_view printable, std::size_t width, std::size_t indent = 0);

}  // namespace stallprof::report
