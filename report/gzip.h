#pragma once

#include <string>
#include <string_view>

namespace stallprof::report {

std::string Gzip(std::string_view bytes);

}  // namespace stallprof::report
