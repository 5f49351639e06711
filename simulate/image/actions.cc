#include "simulate/image/actions.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace stallprof::simulate {

void Actions::Print(const stallprof_probe_event& event, Callers::Id path, Frame frame) {
  const auto [known, is_new] = path_texts_.try_emplace({path, frame});
  if (is_new) {
    std::vector<Frame> frames = callers_.FramesOf(path);
    frames.push_back(frame);
    std::vector<std::string> calls;
    for (auto at = frames.rbegin(); at != frames.rend(); ++at) {
      for (const profile::CodeFrame& own : code_.SourceOf(*at))
        calls.push_back(PlaceText(own.source));
    }
    known->second = fmt::format("{}", fmt::join(calls, " < "));
  }
  constexpr std::array kOperations = {"instruction in", "load of", "store to", "entry to",
                                      "exit from"};
  std::string line =
      fmt::format("stallprof: probe {}: {} {}{}{}", event.rule, kOperations[event.operation],
                  event.data, event.bytes == 0 ? "" : " in ", known->second);
  std::replace_if(line.begin(), line.end(), absl::ascii_iscntrl, '?');
  std::fputs((line + '\n').c_str(), stderr);
}

void Actions::Perform(stallprof_probe_event event, Callers::Id path, Frame frame) {
  using Kind = ProbeRule::Action::Kind;
  for (const ProbeRule::Action& action : plan_.probes[event.rule - 1].actions) {
    if (action.kind == Kind::kActivate || action.kind == Kind::kDeactivate) {
      is_active_ = action.kind == Kind::kActivate;
    } else if (action.kind == Kind::kPrint) {
      Print(event, path, frame);
    } else if (action.kind == Kind::kCall) {
      const bool is_of_call = event.operation >= STALLPROF_FUNCTION_ENTRY;
      const std::vector<profile::CodeFrame>& frames = code_.SourceOf(frame);
      const binary::SourceFrame& source = (is_of_call ? frames.back() : frames.front()).source;
      event.function = source.function.c_str();
      event.file = source.file.c_str();
      event.line = source.line;
      plan_.handlers.at(action.handler)(&event);
    }
  }
}

}  // namespace stallprof::simulate
