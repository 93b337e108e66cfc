"""What the commands need around the algorithms: settings, run folders, cores, Ray, reports."""
