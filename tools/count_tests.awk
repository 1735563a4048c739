# Prints "N passed, N failed, N skipped" for one test run, and exits 1 if anything failed.
#   -v runner_status=CODE  the exit code of Bazel or pytest
#   -v events=FILE         Bazel's build events, which name this run's reports and no stale ones
#   -v junit=FILE          or one JUnit report

# The text between the regular expression `before` and the next double quote.
function quoted(text, before) {
  if (!match(text, before)) return ""
  text = substr(text, RSTART + RLENGTH)
  return substr(text, 1, index(text, "\"") - 1)
}

function attribute(tag, name) { return quoted(tag, " " name "=\"") + 0 }

# Adds the cases of one report to the totals, and returns how many of them failed.
function add_report(file,    line, tag, bad, idle, failed_before) {
  failed_before = failed
  while ((getline line < file) > 0) {
    while (match(line, /<testsuite [^>]*>/)) {
      tag = substr(line, RSTART, RLENGTH)
      line = substr(line, RSTART + RLENGTH)
      bad = attribute(tag, "failures") + attribute(tag, "errors")
      idle = attribute(tag, "skipped") + attribute(tag, "disabled")
      passed += attribute(tag, "tests") - bad - idle
      failed += bad
      skipped += idle
    }
  }
  close(file)
  return failed - failed_before
}

function add_events(file,    event, label, report, unfinished) {
  while ((getline event < file) > 0) {
    label = quoted(event, "\"label\":\"")
    if (event ~ /^\{"id":\{"targetConfigured"/ && event ~ /"targetKind":"[a-z_]*_test rule"/) {
      unfinished[label] = 1
    } else if (event ~ /^\{"id":\{"testResult"/) {
      delete unfinished[label]
      report = quoted(event, "\"name\":\"test.xml\",\"uri\":\"file://")
      # A test can crash or hang after it has reported that every case passed.
      if (!(report != "" && add_report(report)) && event !~ /"status":"PASSED"/) failed++
    } else if (event ~ /"reason":"SKIPPED"/ && label in unfinished) {
      delete unfinished[label]
      skipped++
    }
  }
  for (label in unfinished) failed++
}

BEGIN {
  if (events != "") add_events(events)
  if (junit != "") add_report(junit)
  if (runner_status != 0 && !failed) failed = 1
  printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
  exit failed != 0
}
