add_library(fleet STATIC
  batch.cc private_files.cc sender.cc settings.cc spool.cc tables.cc
  store/clickhouse.cc store/delivery.cc store/embedded.cc store/http_client.cc
  store/sqlite_functions.cc store/store.cc
  queries/fleet_profile.cc queries/jobs.cc queries/scope.cc queries/stack_sums.cc queries/top.cc)
target_link_libraries(fleet
  PUBLIC analysis
  PRIVATE collect absl::strings absl::time fmt::fmt system::sqlite3 system::xxhash system::zstd
          ${CMAKE_DL_LIBS})
target_include_directories(fleet SYSTEM PRIVATE ${curl_INCLUDE_DIR})

add_library(agent STATIC
  agent/agent.cc agent/code_files.cc agent/counter_plan.cc agent/cpu_events.cc agent/digest.cc
  agent/digest_cache.cc agent/digester.cc agent/errands.cc agent/governor.cc agent/health.cc
  agent/inspection.cc agent/job_ids.cc agent/processes.cc agent/stack_namer.cc
  agent/stolen_time.cc agent/tallier.cc)
target_link_libraries(agent
  PUBLIC attach fleet unwind_core
  PRIVATE absl::strings fmt::fmt Threads::Threads)
string(COMPARE NOTEQUAL "${STALLPROF_SANITIZE}" "" is_sanitized)
target_compile_definitions(agent PRIVATE STALLPROF_IS_SANITIZED=${is_sanitized})
