// Answers the launcher's questions about PAPI, from a process of its own. It reaches the kernel as
// the add-on does. events/papi.cc asks, and decides what the answers mean.
//
// An answer is lines of fields with tabs between them, and then the line "end".
//
//   version        "version" NUMBER WHY_PERF_EVENT_IS_DISABLED
//   presets        that, and for each: "preset" NAME DESCRIPTION DERIVATION POSTFIX CODE...
//   names          for each event of each component: "name" NAME
//   try NAME...    counts them together. For each: "event" and the fields that Try lists. Or else:
//                  "unknown" | "undefined" | "disabled" COMPONENT WHY | "refused" WHY ERRNO TYPE
//
// Any of them may instead give "broken" WHY.
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <papi.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <climits>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "sampler/papi/descriptors.h"

namespace stallprof::sampler::papi {
namespace {

std::FILE* answers = nullptr;

template <typename... Fields>
void Answer(const Fields&... fields) {
  std::vector<std::string> texts = {fmt::format("{}", fields)...};
  for (std::string& text : texts) std::ranges::replace(text, '\n', ' ');
  std::fputs(fmt::format("{}\n", fmt::join(texts, "\t")).c_str(), answers);
}

std::string ErrorText(int error) {
  const char* text = PAPI_strerror(error);
  return text != nullptr ? text : fmt::format("error {}", error);
}

// Empty if it works. Some components start only when one of their events is first named.
std::string WhyDisabled(const PAPI_component_info_t& component) {
#ifdef PAPI_EDELAY_INIT
  if (component.disabled == PAPI_EDELAY_INIT) return "";
#endif
  if (component.disabled == 0) return "";
  return component.disabled_reason[0] != '\0' ? component.disabled_reason : "no reason is given";
}

// The one that an event's name begins with, or else the CPU's.
std::string ComponentNameIn(const std::string& event) {
  const std::size_t colons = event.find(":::");
  return colons == std::string::npos ? "perf_event" : event.substr(0, colons);
}

const PAPI_component_info_t* ComponentNamedBy(const std::string& event) {
  const std::string prefix = ComponentNameIn(event);
  for (int index = 0; index < PAPI_num_components(); ++index) {
    const PAPI_component_info_t* component = PAPI_get_component_info(index);
    if (strcasecmp(component->name, prefix.c_str()) == 0 ||
        strcasecmp(component->short_name, prefix.c_str()) == 0) {
      return component;
    }
  }
  return nullptr;
}

void AnswerVersion() {
  const int version = PAPI_get_opt(PAPI_LIB_VERSION, nullptr);
  const PAPI_component_info_t* cpu = ComponentNamedBy("");
  Answer("version",
         fmt::format("{}.{}.{}", PAPI_VERSION_MAJOR(version), PAPI_VERSION_MINOR(version),
                     PAPI_VERSION_REVISION(version)),
         cpu == nullptr ? "it was not built" : WhyDisabled(*cpu));
}

// Adds the event to a set by itself, and leaves what the kernel was asked in LastAttempt.
Attempt AttemptAlone(int code) {
  LastAttempt() = {.attributes = {.type = PERF_TYPE_MAX}, .cpu = -1};
  int set = PAPI_NULL;
  PAPI_create_eventset(&set);
  PAPI_add_event(set, code);
  const Attempt attempt = LastAttempt();
  PAPI_cleanup_eventset(set);
  PAPI_destroy_eventset(&set);
  return attempt;
}

// A raw code where one says it all, since PAPI's libpfm4 may know more names than the launcher's.
std::string CodeOf(const PAPI_event_info_t& preset, unsigned term) {
  const perf_event_attr event = AttemptAlone(static_cast<int>(preset.code[term])).attributes;
  const bool is_raw = event.type == PERF_TYPE_RAW && event.config1 == 0;
  return is_raw ? fmt::format("{:#x}", event.config) : preset.name[term];
}

template <typename Visit>
void ForEachPreset(Visit visit) {
  int code = PAPI_PRESET_MASK;
  for (int step = PAPI_ENUM_FIRST; PAPI_enum_event(&code, step) == PAPI_OK;
       step = PAPI_ENUM_EVENTS) {
    if (PAPI_event_info_t info{}; PAPI_get_event_info(code, &info) == PAPI_OK) visit(info);
  }
}

void AnswerPresets() {
  AnswerVersion();
  ForEachPreset([](const PAPI_event_info_t& info) {
    std::string codes;
    for (unsigned term = 0; term < std::min<unsigned>(info.count, PAPI_MAX_INFO_TERMS); ++term) {
      codes += "\t" + CodeOf(info, term);
    }
    Answer("preset", info.symbol, info.long_descr, info.derived, info.postfix + codes);
  });
}

void AnswerNames() {
  ForEachPreset([](const PAPI_event_info_t& info) {
    if (info.count != 0) Answer("name", info.symbol);
  });
  for (int index = 0; index < PAPI_num_components(); ++index) {
    if (PAPI_get_component_info(index)->disabled != 0) continue;
    int code = PAPI_NATIVE_MASK;
    for (int step = PAPI_ENUM_FIRST; PAPI_enum_cmp_event(&code, step, index) == PAPI_OK;
         step = PAPI_ENUM_EVENTS) {
      std::array<char, PAPI_HUGE_STR_LEN> name{};
      if (PAPI_event_code_to_name(code, name.data()) == PAPI_OK) Answer("name", name.data());
    }
  }
}

bool Succeeds(int result) {
  if (result != PAPI_OK) {
    Answer("refused", ErrorText(result), LastAttempt().error, LastAttempt().attributes.type);
  }
  return result == PAPI_OK;
}

// Any other component's overflow would be PAPI's software kind, which takes SIGPROF.
bool Overflows(int set, int code, const PAPI_component_info_t& component) {
  return &component == ComponentNamedBy("") && component.hardware_intr != 0 &&
         PAPI_overflow(set, code, INT_MAX, 0, [](int, void*, long long, void*) {}) == PAPI_OK;
}

// `sets` has one for each component.
bool Try(std::string name, std::map<int, int>& sets) {
  if (strncasecmp(name.c_str(), "PAPI_", 5) == 0) {  // PAPI takes presets in upper case only.
    for (char& letter : name) letter = static_cast<char>(toupper(letter));
  }
  int code = 0;
  PAPI_event_info_t info{};
  const bool is_known = PAPI_event_name_to_code(name.c_str(), &code) == PAPI_OK &&
                        PAPI_get_event_info(code, &info) == PAPI_OK;
  const bool is_native = is_known && IS_NATIVE(code);
  if (!is_known || (!is_native && info.count == 0)) {
    const PAPI_component_info_t* named = ComponentNamedBy(name);
    if (named == nullptr) {
      Answer("disabled", ComponentNameIn(name), "this PAPI was built without it");
    } else if (!WhyDisabled(*named).empty()) {
      Answer("disabled", named->name, WhyDisabled(*named));
    } else {
      Answer(is_known ? "undefined" : "unknown");
    }
    return false;
  }
  const int index = std::max(PAPI_get_event_component(code), 0);
  const PAPI_component_info_t& component = *PAPI_get_component_info(index);
  const Attempt attempt = AttemptAlone(code);
  int& set = sets.try_emplace(index, PAPI_NULL).first->second;
  if (set == PAPI_NULL && !Succeeds(PAPI_create_eventset(&set))) return false;
  if (!Succeeds(PAPI_add_event(set, code))) return false;
  const bool is_count =
      info.data_type != PAPI_DATATYPE_FP64 && info.value_type != PAPI_VALUETYPE_ABSOLUTE;
  const perf_event_attr& event = attempt.attributes;
  const bool is_own_user_mode = event.exclude_kernel != 0 && attempt.cpu < 0;
  Answer("event", is_native ? name : info.symbol, component.name, int{is_count},
         int{Overflows(set, code, component)}, event.type, event.config, int{is_own_user_mode},
         event.sample_period);
  return true;
}

void AnswerTry(const std::vector<std::string>& names) {
  std::map<int, int> sets;
  for (const std::string& name : names) {
    if (!Try(name, sets)) return;
  }
  std::vector<long long> values(names.size());
  for (const auto& [component, set] : sets) {
    if (!Succeeds(PAPI_start(set)) || !Succeeds(PAPI_stop(set, values.data()))) return;
  }
}

int Run(const std::vector<std::string>& words) {
  const std::string question = words.empty() ? "" : words[0];
  if (question != "version" && question != "presets" && question != "names" && question != "try") {
    std::fputs("papi-probe is run by stallprof.\nSee `stallprof doctor`.\n", stderr);
    return 2;
  }
  // What PAPI prints must not be taken for an answer.
  answers = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), "w");
  if (answers == nullptr || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) return 1;
  if (const int version = PAPI_library_init(PAPI_VER_CURRENT); version != PAPI_VER_CURRENT) {
    Answer("broken", version == PAPI_EINVAL ? "it is not the version that stallprof was built with"
                                            : ErrorText(version));
  } else if (question == "version") {
    AnswerVersion();
  } else if (question == "presets") {
    AnswerPresets();
  } else if (question == "names") {
    AnswerNames();
  } else {
    AnswerTry({words.begin() + 1, words.end()});
  }
  Answer("end");
  return std::fclose(answers) == 0 ? 0 : 1;
}

}  // namespace
}  // namespace stallprof::sampler::papi

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape): the launcher reports it.
  return stallprof::sampler::papi::Run({words + 1, words + count});
}
