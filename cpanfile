# For t/ only: the modules themselves need no Perl.
on test => sub {
    requires 'Test::Nginx::Socket', '0.30';
};
