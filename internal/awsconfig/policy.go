package awsconfig

import (
	"cmp"
	"encoding/json"
	"strings"
)

// Resources names what a lake uses in AWS. A policy leaves out the statements for those that are empty.
type Resources struct {
	Bucket, Prefix, Region, GlueDatabase, KMSKeyID string
	// RDSUser is the database user that signs in through IAM.
	RDSUser string
}

type statement struct {
	Sid       string
	Effect    string
	Action    []string
	Resource  []string
	Condition condition `json:",omitempty"`
}

// condition maps an operator to a context key to its value.
type condition map[string]map[string]string

// WriterPolicy is the least IAM policy under which every command works.
func WriterPolicy(r Resources) string {
	return render(
		// Without an unconditional ListBucket, S3 may answer 403 instead of 404 for a missing key.
		r.bucket(nil, "s3:ListBucket"),
		r.objects("s3:GetObject", "s3:PutObject", "s3:DeleteObject"),
		r.key("kms:GenerateDataKey", "kms:Decrypt"),
		r.glue("glue:GetDatabase", "glue:CreateDatabase", "glue:GetTable", "glue:GetTables",
			"glue:CreateTable", "glue:UpdateTable", "glue:DeleteTable"),
		r.database(),
	)
}

// AnalystPolicy lets a query engine read the lake. It allows no change, so DROP TABLE cannot delete the lake's files.
func AnalystPolicy(r Resources) string {
	location := r.bucket(nil, "s3:GetBucketLocation")
	location.Sid = "LocateBucket"
	return render(
		location,
		r.bucket(condition{"StringLike": {"s3:prefix": r.keyPattern()}}, "s3:ListBucket"),
		r.objects("s3:GetObject"),
		r.key("kms:Decrypt"),
		r.glue("glue:GetDatabase", "glue:GetDatabases", "glue:GetTable", "glue:GetTables", "glue:GetPartitions"),
	)
}

func render(statements ...statement) string {
	policy := struct {
		Version   string
		Statement []statement
	}{Version: "2012-10-17", Statement: []statement{}}
	for _, s := range statements {
		if len(s.Resource) > 0 {
			s.Effect = "Allow"
			policy.Statement = append(policy.Statement, s)
		}
	}
	text, _ := json.MarshalIndent(policy, "", "  ") // strings always marshal
	return string(text)
}

// literal keeps IAM from reading a user's text as a wildcard or a variable.
var literal = strings.NewReplacer("*", "${*}", "?", "${?}", "$", "${$}").Replace

func (r Resources) keyPattern() string {
	return strings.TrimPrefix(literal(strings.Trim(r.Prefix, "/"))+"/*", "/")
}

func (r Resources) arn(service string) string {
	partition := "aws"
	if strings.HasPrefix(r.Region, "cn-") {
		partition = "aws-cn"
	} else if strings.HasPrefix(r.Region, "us-gov-") {
		partition = "aws-us-gov"
	}
	if service == "s3" {
		return "arn:" + partition + ":s3:::"
	}
	return "arn:" + partition + ":" + service + ":" + cmp.Or(r.Region, "*") + ":*:"
}

func (r Resources) bucket(only condition, actions ...string) statement {
	if r.Bucket == "" {
		return statement{}
	}
	return statement{Sid: "ListLake", Action: actions, Resource: []string{r.arn("s3") + r.Bucket}, Condition: only}
}

func (r Resources) objects(actions ...string) statement {
	if r.Bucket == "" {
		return statement{}
	}
	return statement{Sid: "LakeObjects", Action: actions, Resource: []string{r.arn("s3") + r.Bucket + "/" + r.keyPattern()}}
}

func (r Resources) key(actions ...string) statement {
	s := statement{Sid: "LakeKey", Action: actions}
	// An alias is no resource of these actions; only a condition can name it.
	if at := strings.Index(r.KMSKeyID, "alias/"); at >= 0 {
		s.Resource = []string{r.arn("kms") + "key/*"}
		s.Condition = condition{"ForAnyValue:StringEquals": {"kms:ResourceAliases": r.KMSKeyID[at:]}}
	} else if strings.HasPrefix(r.KMSKeyID, "arn:") {
		s.Resource = []string{r.KMSKeyID}
	} else if r.KMSKeyID != "" {
		s.Resource = []string{r.arn("kms") + "key/" + r.KMSKeyID}
	}
	return s
}

func (r Resources) glue(actions ...string) statement {
	if r.GlueDatabase == "" {
		return statement{}
	}
	arn, database := r.arn("glue"), literal(strings.ToLower(r.GlueDatabase))
	return statement{Sid: "LakeCatalog", Action: actions,
		Resource: []string{arn + "catalog", arn + "database/" + database, arn + "table/" + database + "/*"}}
}

func (r Resources) database() statement {
	if r.RDSUser == "" {
		return statement{}
	}
	return statement{Sid: "SourceSignIn", Action: []string{"rds-db:connect"},
		Resource: []string{r.arn("rds-db") + "dbuser:*/" + literal(r.RDSUser)}}
}
