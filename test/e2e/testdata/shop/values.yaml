greeting: from-the-chart
