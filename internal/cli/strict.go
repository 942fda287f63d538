package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"idem.pve/internal/job"
	"idem.pve/internal/report"
	"idem.pve/internal/site"
)

// planStrict is `plan --strict`. It notes the findings in w.
func (a *app) planStrict(ctx context.Context, w *work, opt site.Options) (outcomes []site.Outcome, err error) {
	if len(a.exporters()) == 0 {
		return nil, fmt.Errorf("--strict: the %s module manages no guests; use it with a site, or with a guest's spec", a.modules[0].Name)
	}
	var connection *job.Job
	if len(w.entries) == 0 {
		if connection, err = loadConnection(w.arguments); err != nil {
			return nil, err
		}
	}
	outcomes, w.findings, err = w.site.PlanStrict(ctx, opt, a.exporters(), connection)
	if w.lone { // the spec of one guest says nothing about the others
		w.findings = slices.DeleteFunc(w.findings, func(f site.Finding) bool { return f.Path == "" })
	}
	return outcomes, err
}

// showFindings prints a block for each guest, in the form of a diff.
func (a *app) showFindings(findings []site.Finding) {
	var block []report.Line
	for i, f := range findings {
		if block == nil {
			block = []report.Line{{Kind: report.Heading, Text: report.Printable(f.Subject)}}
		}
		text := "  ? the site has no entry for it"
		if f.Path != "" {
			var value strings.Builder
			_ = report.WriteJSON(&value, f.Value, "") // the site has written the whole export as JSON before
			text = "  ? " + report.Printable(f.Path) + ": " + strings.TrimSpace(value.String())
		}
		block = append(block, report.Line{Kind: report.Altered, Text: text})
		if i+1 == len(findings) || findings[i+1].Subject != f.Subject {
			a.console.diff(block)
			block = nil
		}
	}
	if len(findings) > 0 {
		a.console.say(fmt.Sprintf("Not named: %d. An apply leaves what is marked with ? as it is.", len(findings)))
	}
}
