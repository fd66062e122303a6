package problem

// Verdict is the outcome of a Check.
type Verdict string

// The verdicts. Only Fail stops an export.
const (
	Pass Verdict = "ok"
	Warn Verdict = "warning"
	Fail Verdict = "failed"
)

// Check is one line of a preflight report.
type Check struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail,omitempty"`
	// Try is the statement, parameter or permission that mends it.
	Try string `json:"try,omitempty"`
}

// CheckOf passes with detail when err is nil, and otherwise fails with err's cause and way out.
func CheckOf(name, detail string, err error) Check {
	if err == nil {
		return Check{Name: name, Verdict: Pass, Detail: detail}
	}
	cause, try := Explain(err)
	return Check{Name: name, Verdict: Fail, Detail: cause, Try: try}
}
