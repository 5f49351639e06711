// For a build without libotf2.
#include "report/exports/exports.h"

namespace stallprof::report {

absl::Status WriteOtf2(const analysis::Selection& /*selection*/,
                       const std::filesystem::path& /*anchor*/) {
  return absl::UnimplementedError(
      "this stallprof was built without libotf2.\nInstall version 3 of it (on Debian, "
      "libopen-trace-format2-dev) and build again, or export --to perfetto.");
}

}  // namespace stallprof::report
