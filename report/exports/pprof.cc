// The field numbers are those of pprof's profile.proto.
#include <array>
#include <cmath>
#include <map>
#include <protozero/pbf_writer.hpp>

#include "report/exports/exports.h"
#include "report/gzip.h"
#include "report/numbering.h"
#include "report/units.h"

namespace stallprof::report {
namespace {

using profile::Id;
using profile::kNoId;
using protozero::pbf_writer;

class Pprof {
 public:
  explicit Pprof(const analysis::Selection& selection)
      : selection_(selection), catalog_(selection.catalog()) {
    strings_.Of("");
  }

  std::string Encode() && {
    AddValueType("samples", "count");
    AddValueType(selection_.event().name, selection_.event().counts_time ? "nanoseconds" : "count");
    AddSamples();
    AddLocations();
    AddFunctions();
    AddMappings();
    profile_.add_int64(kTimeNanos, catalog_.run.start_unix_ns);
    profile_.add_int64(kDurationNanos, catalog_.run.wall_ns);
    for (const std::string& note : catalog_.notes) profile_.add_int64(kComment, Text(note));
    for (const std::string& text : strings_.values()) profile_.add_string(kStringTable, text);
    return std::move(bytes_);
  }

 private:
  enum ProfileField : protozero::pbf_tag_type {
    kSampleType = 1,
    kSample,
    kMapping,
    kLocation,
    kFunction,
    kStringTable,
    kTimeNanos = 9,
    kDurationNanos,
    kComment = 13,
  };
  using Values = std::array<std::int64_t, 2>;  // By sample type.

  std::int64_t Text(const std::string& text) { return strings_.Of(Printable(text)); }

  void AddValueType(const std::string& type, const std::string& unit) {
    constexpr int kType = 1, kUnit = 2;
    pbf_writer message(profile_, kSampleType);
    message.add_int64(kType, Text(type));
    message.add_int64(kUnit, Text(unit));
  }

  // One location of pprof's holds an instruction with all that was inlined there.
  std::vector<std::uint64_t> StackOf(Id path) {
    std::vector<std::uint64_t> stack;
    for (std::vector<Id> levels; path != kNoId; path = catalog_.paths[path].parent) {
      levels.push_back(catalog_.paths[path].location);
      if (catalog_.locations[levels.back()].inlined && catalog_.paths[path].parent != kNoId)
        continue;
      stack.push_back(locations_.Of(std::exchange(levels, {})) + 1);
    }
    return stack;
  }

  // As in the data view, the weight that did not wait for its structure goes to <in cache>.
  void AddSamples() {
    constexpr int kLocationId = 1, kValue = 2, kLabel = 3, kKey = 1, kText = 2;
    std::map<std::pair<Id, Id>, Values> sums;
    for (const auto& [event, path, bucket, level, tally] : selection_.totals()) {
      const double part =
          tally.weight == 0 ? 1 : tally.stall_weight / static_cast<double>(tally.weight);
      const Values whole = {tally.samples, tally.weight};
      for (std::size_t i = 0; i < whole.size(); ++i) {
        const std::int64_t waited = std::llround(part * static_cast<double>(whole[i]));
        sums[{path, bucket}][i] += waited;
        sums[{path, profile::kInCache}][i] += whole[i] - waited;
      }
    }
    for (const auto& [key, values] : sums) {
      if (values == Values()) continue;
      const std::vector<std::uint64_t> stack = StackOf(key.first);
      pbf_writer sample(profile_, kSample);
      sample.add_packed_uint64(kLocationId, stack.begin(), stack.end());
      sample.add_packed_int64(kValue, values.begin(), values.end());
      pbf_writer label(sample, kLabel);
      label.add_int64(kKey, Text("data"));
      label.add_int64(kText, Text(catalog_.buckets[key.second].name));
    }
  }

  void AddLocations() {
    constexpr int kId = 1, kMappingId = 2, kAddress = 3, kLine = 4, kFunctionId = 1, kNumber = 2;
    std::uint64_t id = 0;
    for (const std::vector<Id>& levels : locations_.values()) {
      const profile::Location& outermost = catalog_.locations[levels.back()];
      const Id module = catalog_.functions[outermost.function].module;
      pbf_writer message(profile_, kLocation);
      message.add_uint64(kId, ++id);
      if (module != kNoId) message.add_uint64(kMappingId, module + 1);
      message.add_uint64(kAddress, outermost.address);
      for (const Id level : levels) {
        const profile::Location& location = catalog_.locations[level];
        pbf_writer line(message, kLine);
        line.add_uint64(kFunctionId, functions_.Of({location.function, location.file}) + 1);
        line.add_int64(kNumber, location.line);
      }
    }
  }

  // With no system name, pprof leaves a name as it is.
  void AddFunctions() {
    constexpr int kId = 1, kName = 2, kFilename = 4, kStartLine = 5;
    std::uint64_t id = 0;
    for (const auto& [function_id, file] : functions_.values()) {
      const profile::Function& function = catalog_.functions[function_id];
      pbf_writer message(profile_, kFunction);
      message.add_uint64(kId, ++id);
      message.add_int64(kName, Text(function.name));
      if (file != kNoId) message.add_int64(kFilename, Text(catalog_.files[file]));
      if (file == function.file) message.add_int64(kStartLine, function.line);
    }
  }

  void AddMappings() {
    constexpr int kId = 1, kFilename = 5, kBuildId = 6, kHasFunctions = 7, kHasInlineFrames = 10;
    std::uint64_t id = 0;
    for (const profile::Module& module : catalog_.modules) {
      pbf_writer message(profile_, kMapping);
      message.add_uint64(kId, ++id);
      message.add_int64(kFilename, Text(module.path));
      message.add_int64(kBuildId, Text(module.build_id));
      for (int flag = kHasFunctions; flag <= kHasInlineFrames; ++flag) message.add_bool(flag, true);
    }
  }

  const analysis::Selection& selection_;
  const profile::Catalog& catalog_;
  std::string bytes_;
  pbf_writer profile_{bytes_};
  Numbering<std::string> strings_;
  Numbering<std::vector<Id>> locations_;    // Innermost first.
  Numbering<std::pair<Id, Id>> functions_;  // With the file of their lines.
};

}  // namespace

void WritePprof(const analysis::Selection& selection, std::ostream& out) {
  out << Gzip(Pprof(selection).Encode());
}

}  // namespace stallprof::report
