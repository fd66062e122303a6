package awsconfig

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/feature/rds/auth"
)

// RDSPassword returns a function that signs a password for IAM database authentication. Each one opens connections
// for 15 minutes, so call it for every connection.
func RDSPassword(ctx context.Context, region string) (func(ctx context.Context, hostPort, user string) (string, error), error) {
	cfg, err := Load(ctx, "source", region, "")
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, hostPort, user string) (string, error) {
		token, err := auth.BuildAuthToken(ctx, hostPort, cfg.Region, user, cfg.Credentials)
		return token, Explain(err)
	}, nil
}
