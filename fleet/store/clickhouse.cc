// The store in ClickHouse. It keeps to SQL that 18.16 and current releases have in common, and
// needs no ZooKeeper: tables are made and trimmed on each server in turn.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <cstring>

#include "fleet/store/http_client.h"
#include "fleet/store/store.h"
#include "os/files.h"

namespace stallprof::fleet {
namespace {

constexpr int kInsertSeconds = 60;
constexpr int kQuerySeconds = 900;

struct ServerUrl {
  std::string scheme;  // With ://
  std::string host;
  std::string port;  // With its colon, or empty.
  std::string database;

  std::string Server() const { return scheme + host + port; }
};

bool IsIdentifier(const std::string& text) {
  return !text.empty() && !absl::ascii_isdigit(text[0]) &&
         std::ranges::all_of(text, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

// The errors do not repeat the URL, which may hold a password.
absl::StatusOr<ServerUrl> ParseUrl(const std::string& url) {
  if (url.find_first_of("@?#") != std::string::npos) {
    return absl::InvalidArgumentError(
        "the store's URL holds a user or options, which every user of this node could read.\nPut "
        "USER:PASSWORD in a private file, and name that as credentials_file in the settings.");
  }
  const std::size_t start = url.find("://") + 3;
  const std::size_t path = std::min(url.find('/', start), url.size());
  const std::string authority = url.substr(start, path - start);
  const std::size_t colon =
      std::min(authority.find(':', authority.rfind(']') + 1), authority.size());
  const std::string database(absl::StripSuffix(absl::StripPrefix(url.substr(path), "/"), "/"));
  ServerUrl parts{absl::AsciiStrToLower(url.substr(0, start)), authority.substr(0, colon),
                  authority.substr(colon), database.empty() ? "stallprof" : database};
  if ((parts.scheme == "http://" || parts.scheme == "https://") && !parts.host.empty() &&
      IsIdentifier(parts.database)) {
    return parts;
  }
  return absl::InvalidArgumentError(
      "the store's URL is not that of a ClickHouse server.\nWrite http://HOST:8123 or "
      "https://HOST:8443, and after it /DATABASE if that is not stallprof.");
}

absl::StatusOr<std::string> ReadCredentials(const std::filesystem::path& path) {
  if (path.empty()) return "";
  const auto refusal = [&path](std::string_view cause, std::string_view remedy) {
    return absl::InvalidArgumentError(
        fmt::format("cannot use the credentials in {}: {}.\n{}", path.string(), cause, remedy));
  };
  constexpr std::string_view kForm = "It must be a readable file with one line: USER:PASSWORD.";
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return refusal(std::strerror(errno), kForm);
  if ((status.st_mode & S_IRWXO) != 0)
    return refusal("any user may read it", "Run `chmod 600` on it.");
  const std::string content =
      S_ISREG(status.st_mode) && status.st_size < 4096 ? os::ContentOf(path) : "";
  std::string line(absl::StripAsciiWhitespace(absl::StripPrefix(content, "\xef\xbb\xbf")));
  if (!absl::StrContains(line, ':') || std::ranges::any_of(line, absl::ascii_iscntrl)) {
    return refusal("they are not in the right form", kForm);
  }
  return line;
}

std::string ColumnsSql(const StoreTable& table) {
  constexpr std::array kTypes = {"UInt32", "String", "Int64", "Float64", "Array(Int64)"};
  std::vector<std::string> columns;
  columns.reserve(table.columns.size());
  for (const StoreColumn& column : table.columns) {
    columns.push_back(
        fmt::format("{} {}", column.name, kTypes[static_cast<std::size_t>(column.type)]));
  }
  return fmt::format("({})", fmt::join(columns, ", "));
}

class ClickHouse : public Store {
 public:
  ClickHouse(ServerUrl url, Settings settings)
      : url_(std::move(url)), settings_(std::move(settings)) {}

  absl::Status Connect(std::size_t most_reply_bytes) {
    const absl::StatusOr<std::string> credentials = ReadCredentials(settings_.credentials_file);
    if (!credentials.ok()) return credentials.status();
    password_ = credentials->substr(credentials->find(':') + 1);
    client_ = HttpClient::Make(*credentials, settings_.ca_file, is_cancelled_, most_reply_bytes);
    return client_.status();
  }

  absl::StatusOr<Rows> Query(const std::string& sql) override { return Ask(url_.Server(), sql); }

  // The reply comes only once the shards have the rows.
  absl::Status Insert(const StoreTable& table, const Rows& rows) override {
    return Ask(url_.Server(),
               fmt::format("INSERT INTO {} FORMAT TabSeparated\n{}", table.name,
                           TabSeparated(rows)),
               "&insert_distributed_sync=1", kInsertSeconds)
        .status();
  }

  absl::Status CreateTables() override {
    return OnEachServer([this](const std::string& server, const std::string& local) {
      absl::Status status =
          Send(server + "/?", "CREATE DATABASE IF NOT EXISTS " + url_.database, kInsertSeconds)
              .status();
      for (const StoreTable* table : StoreTables()) {
        // A row's arrays are large, so the index has an entry for fewer rows than it would.
        std::vector statements = {fmt::format(
            "{}{} {} ENGINE = ReplacingMergeTree{} ORDER BY ({}) SETTINGS index_granularity = 1024",
            table->name, local, ColumnsSql(*table),
            table->has_days()        ? fmt::format("() PARTITION BY intDiv(time, {})", kDay)
            : table == &MarksTable() ? "()"
                                     : "(seen)",
            table->key)};
        if (!local.empty()) {
          statements.push_back(fmt::format("{} {} ENGINE = Distributed('{}', '{}', '{}{}', {})",
                                           table->name, ColumnsSql(*table), settings_.cluster,
                                           url_.database, table->name, local, table->sharding));
        }
        for (const std::string& rest : statements) {
          if (status.ok()) status = Ask(server, "CREATE TABLE IF NOT EXISTS " + rest).status();
        }
      }
      return status;
    });
  }

  absl::Status InsertOnShards(const StoreTable& to, const StoreTable& from,
                              absl::FunctionRef<std::string(const std::string&)> select) override {
    return OnEachServer([&](const std::string& server, const std::string& local) {
      return Ask(server,
                 fmt::format("INSERT INTO {}{} {}", to.name, local, select(from.name + local)))
          .status();
    });
  }

  absl::Status DropBefore(const StoreTable& table, std::int64_t time) override {
    return OnEachServer([&](const std::string& server, const std::string& local) {
      const std::string name = table.name + local;
      const absl::StatusOr<Rows> old =
          Ask(server, table.has_days()
                          ? fmt::format("SELECT DISTINCT intDiv(time, {}) FROM {} WHERE time < {}",
                                        kDay, name, time)
                          : fmt::format("SELECT 1 FROM {} WHERE seen < {} LIMIT 1", name, time));
      absl::Status status = old.status();
      for (const Row& row : old.value_or(Rows())) {
        status.Update(
            Ask(server,
                table.has_days()
                    ? fmt::format("ALTER TABLE {} DROP PARTITION {}", name, NumberOf(row[0]))
                    : fmt::format("ALTER TABLE {} DELETE WHERE seen < {}", name, time))
                .status());
      }
      return status;
    });
  }

  absl::StatusOr<std::int64_t> Now(std::int64_t /*own*/) override {
    const absl::StatusOr<Rows> rows = Query("SELECT toUInt32(now())");
    if (!rows.ok()) return rows.status();
    return rows->empty() ? 0 : NumberOf(rows->front()[0]);
  }

 private:
  // `local` ends the names of a server's own tables. It is empty where there is no cluster.
  absl::Status OnEachServer(
      absl::FunctionRef<absl::Status(const std::string& server, const std::string& local)> run) {
    const absl::StatusOr<Rows> hosts =
        Send(url_.Server() + "/?",
             "SELECT host_name FROM system.clusters WHERE cluster = " + SqlText(settings_.cluster),
             kInsertSeconds);
    if (!hosts.ok()) return hosts.status();
    if (hosts->empty()) {
      if (settings_.cluster == Settings().cluster && settings_.shards.empty())
        return run(url_.Server(), "");
      return absl::FailedPreconditionError(
          fmt::format("{} knows no cluster called {}.\nDefine it under <remote_servers>, or set "
                      "`cluster` to one in system.clusters.",
                      url_.Server(), settings_.cluster));
    }
    std::vector<std::string> servers;
    servers.reserve(hosts->size());
    for (const std::string& shard : settings_.shards) servers.push_back(ParseUrl(shard)->Server());
    for (const Row& row : settings_.shards.empty() ? *hosts : Rows()) {
      servers.push_back(url_.scheme + row[0] + url_.port);
    }
    for (const std::string& server : servers) {
      if (absl::Status status = run(server, "_local"); !status.ok()) return status;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Rows> Ask(const std::string& server, const std::string& sql,
                           std::string_view options = "", int patience_seconds = kQuerySeconds) {
    return Send(fmt::format("{}/?database={}{}&", server, url_.database, options), sql,
                patience_seconds);
  }

  // Without wait_end_of_query, an error could come in the middle of a reply that began well.
  absl::StatusOr<Rows> Send(const std::string& url, const std::string& sql, int patience_seconds) {
    const std::string server = url.substr(0, url.find("/?"));
    absl::StatusOr<HttpClient::Reply> reply =
        client_->Post(url + "wait_end_of_query=1", sql, patience_seconds);
    if (!reply.ok()) {
      return absl::UnavailableError(
          fmt::format("cannot reach {}: {}", server, std::string(reply.status().message())));
    }
    if (reply->code == 200) return ParseTabSeparated(reply->body);
    if (!password_.empty()) absl::StrReplaceAll({{password_, "(password)"}}, &reply->body);
    const std::string cause =
        reply->body.substr(0, std::min<std::size_t>(reply->body.find('\n'), 300));
    // ClickHouse's codes for a missing table or database, and for a user who is not let in.
    const std::int64_t code = cause.starts_with("Code: ") ? NumberOf(cause.substr(6)) : 0;
    constexpr std::int64_t kAccessDenied = 497;
    // A shard that lacks its table counts as one that cannot be reached.
    const bool is_missing = code == 60 || code == 81 ||
                            (code == 279 && absl::StrContains(reply->body, "There is no table"));
    const bool is_refused =
        reply->code == 401 || reply->code == 403 || (code >= 192 && code <= 195) || code == 516;
    return absl::Status(
        is_missing ? absl::StatusCode::kNotFound : absl::StatusCode::kUnavailable,
        fmt::format(
            "{} answered {}: {}\n{}", server, reply->code, cause,
            code == kAccessDenied
                ? "Grant that to the account. The manual's page on clusters lists what it needs."
            : is_refused ? "Check the credentials_file of the settings."
                         : "See the server's log, and check that all shards are up."));
  }

  ServerUrl url_;
  Settings settings_;
  std::string password_;
  absl::StatusOr<HttpClient> client_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> ClickHouseStore(const std::string& url,
                                                       const Settings& settings,
                                                       std::size_t most_reply_bytes) {
  absl::StatusOr<ServerUrl> parts = ParseUrl(url);
  for (const std::string& shard : settings.shards) {
    if (const absl::StatusOr<ServerUrl> other = ParseUrl(IsUrl(shard) ? shard : "://"); !other.ok())
      return other.status();
  }
  if (!parts.ok()) return parts.status();
  if (!IsIdentifier(absl::StrReplaceAll(settings.cluster, {{"-", "_"}}))) {
    return absl::InvalidArgumentError(fmt::format(
        "'{}' cannot name a cluster.\nUse letters, digits, '_' and '-'.", settings.cluster));
  }
  auto store = std::make_unique<ClickHouse>(*std::move(parts), settings);
  if (absl::Status connected = store->Connect(most_reply_bytes); !connected.ok()) return connected;
  return store;
}

}  // namespace stallprof::fleet
